import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from apps.core.errors import Forbidden
from apps.core.slugs import numbered_if_taken
from apps.core.validation import SLUG_LENGTH, apply_changes
from apps.llm_models import patterns
from apps.llm_models.models import LlmModel
from apps.llm_models.warnings import ModelChanges, Warn
from apps.workspaces.access import Access
from apps.workspaces.editing import editing
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import fresh
from apps.workspaces.services import subjects


def create_model(
    access: Access, *, slug: str, name: str = "", matches: Sequence[str] = (), warn: Warn | None = None
) -> LlmModel:
    with editing(access, Permission.WORKSPACE_MANAGE) as access, _warning(access, warn):
        model = new_model(access, slug=slug, name=name, matches=matches)
        subjects.save_with_unique_slug(model, workspace_id=access.workspace_id)
        return model


def new_model(access: Access, *, slug: str, name: str, matches: Sequence[str]) -> LlmModel:
    model = LlmModel(workspace_id=access.workspace_id, slug=slug, name=name or slug, matches=patterns.split(matches))
    subjects.announce_rerouting(access, model)  # it may take names away from another model
    return model


def slug_for(name: str) -> str:
    """It keeps the points, which tell gpt-4.1 from gpt-41."""
    return re.sub(r"[^a-z0-9._]+", "-", name.lower())[:SLUG_LENGTH].strip("-._")


def create_model_for_name(access: Access, name: str, warn: Warn | None = None) -> LlmModel:
    """A model that matches exactly one reported name."""
    with editing(access) as access:
        others = LlmModel.objects.filter(workspace_id=access.workspace_id, deleted_at=None).exclude(name=name)
        slug = numbered_if_taken(slug_for(name) or "model", others.values_list("slug", flat=True))
        return create_model(access, slug=slug, name=name, matches=[patterns.for_name(name)], warn=warn)


def update_model(access: Access, model: LlmModel, *, warn: Warn | None = None, **changes: Any) -> LlmModel:
    with editing(access) as access, _warning(access, warn):
        model = _own(access, model)
        if change_model(access, model, changes):
            subjects.save_with_unique_slug(model, workspace_id=access.workspace_id)
        return model


def change_model(access: Access, model: LlmModel, changes: Mapping[str, Any]) -> bool:
    """Makes the changes without saving them, and returns whether there were any."""
    if "matches" in changes:
        changes = {**changes, "matches": patterns.split(changes["matches"])}
    changed = apply_changes(model, changes, {"slug", "name", "matches"})
    if "matches" in changed:
        access.require(Permission.LIMIT_EDIT)
    if "slug" in changed or ("name" in changed and not model.matches):
        subjects.announce_rerouting(access, model)
    return bool(changed)


def delete_model(access: Access, model: LlmModel) -> None:
    with editing(access) as access:
        delete_models(access, [_own(access, model)])


def delete_models(access: Access, models: Sequence[LlmModel]) -> None:
    """Inside an edit, once the permission has been checked."""
    subjects.announce_rerouting(access, *models)  # their names may fall to another model
    subjects.remove(access, *models)


@contextmanager
def _warning(access: Access, warn: Warn | None) -> Iterator[None]:
    changes = ModelChanges(access.workspace_id) if warn else None
    yield
    if warn and changes:
        changes.read_outcome()
        if found := changes.warnings():
            warn([warning for warnings in found.values() for warning in warnings])


def _own(access: Access, model: LlmModel) -> LlmModel:
    access.require(Permission.WORKSPACE_MANAGE)
    if model.built_in:
        raise Forbidden("A built-in model cannot be changed. Add one of your own, which takes precedence.")
    return fresh(access, model)
