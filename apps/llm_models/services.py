import glob
import re
from collections.abc import Sequence
from typing import Any

from apps.core.errors import Forbidden
from apps.core.validation import SLUG_LENGTH, apply_changes
from apps.llm_models.models import LlmModel
from apps.workspaces.access import Access
from apps.workspaces.editing import editing
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import fresh
from apps.workspaces.services import subjects


def create_model(access: Access, *, slug: str, name: str = "", matches: Sequence[str] = ()) -> LlmModel:
    with editing(access) as access:
        access.require(Permission.WORKSPACE_MANAGE)
        model = LlmModel(workspace_id=access.workspace_id, slug=slug, name=name or slug, matches=list(matches))
        subjects.announce_rerouting(access, model)  # it may take names away from another model
        subjects.save_with_unique_slug(model, workspace_id=access.workspace_id)
        return model


def create_model_for_name(access: Access, name: str) -> LlmModel:
    """A model that matches exactly one reported name."""
    slug = re.sub(r"[^a-z0-9._]+", "-", name.lower())[:SLUG_LENGTH].strip("-._")
    return create_model(access, slug=slug or "model", name=name, matches=[glob.escape(name)])


def update_model(access: Access, model: LlmModel, **changes: Any) -> LlmModel:
    with editing(access) as access:
        model = _own(access, model)
        changed = apply_changes(model, changes, {"slug", "name", "matches"})
        if "matches" in changed:
            access.require(Permission.LIMIT_EDIT)
        if "slug" in changed:
            subjects.announce_rerouting(access, model)
        if changed:
            subjects.save_with_unique_slug(model, workspace_id=access.workspace_id)
        return model


def delete_model(access: Access, model: LlmModel) -> None:
    with editing(access) as access:
        model = _own(access, model)
        subjects.announce_rerouting(access, model)  # its names may fall to another model
        subjects.remove(access, model)


def _own(access: Access, model: LlmModel) -> LlmModel:
    access.require(Permission.WORKSPACE_MANAGE)
    if model.built_in:
        raise Forbidden("A built-in model cannot be changed. Add one of your own, which takes precedence.")
    return fresh(access, model)
