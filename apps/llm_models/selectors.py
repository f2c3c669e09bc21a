from django.db.models import F, Q, QuerySet

from apps.llm_models.models import LlmModel, UnmatchedName
from apps.llm_models.rules import KnownModel, Resolver
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import one


def models_of(workspace_id: int) -> QuerySet[LlmModel]:
    """The workspace's own models and the built-in ones."""
    return LlmModel.objects.filter(Q(workspace_id=workspace_id) | Q(workspace=None), deleted_at=None)


def model_by_slug(access: Access, slug: str) -> LlmModel:
    own_first = F("workspace").asc(nulls_last=True)
    return one(models_of(access.workspace_id).filter(slug=slug).order_by(own_first), f"model {slug!r}")


def known_models(workspace_id: int) -> list[KnownModel]:
    rows = models_of(workspace_id).values_list("pk", "slug", "name", "matches", "workspace_id")
    return [KnownModel(pk, slug, name, matches, owner is None) for pk, slug, name, matches, owner in rows]


def unmatched_names(access: Access) -> list[UnmatchedName]:
    """The reported names that still resolve to no model."""
    if not access.has(Permission.LIMIT_READ):
        access.require(Permission.WORKSPACE_MANAGE)
    resolver = Resolver(known_models(access.workspace_id))
    names = UnmatchedName.objects.filter(workspace_id=access.workspace_id).order_by("name")
    return [seen for seen in names if resolver.resolve(seen.name) is None]
