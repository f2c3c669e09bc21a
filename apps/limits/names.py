"""A limit that was named after its subject is shown under the subject's present name. Its saved name stays."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from apps.limits.matrix import Scope
from apps.limits.rules import Cap, default_name
from apps.llm_models.models import LlmModel
from apps.projects.models import Project
from apps.workflows.models import Workflow
from apps.workspaces.models import Workspace

_MODELS: dict[Scope, Any] = {
    Scope.WORKSPACE: Workspace,
    Scope.PROJECT: Project,
    Scope.WORKFLOW: Workflow,
    Scope.MODEL: LlmModel,
}


def names_after_renames(caps: Iterable[Cap]) -> dict[Cap, str]:
    """It makes no query unless a name has the form of a default one, and is not today's."""
    doubtful: dict[Scope, list[Cap]] = defaultdict(list)
    for cap in caps:
        if cap.name != _default(cap, cap.subject.name) and cap.name.endswith(_default(cap, "")):
            doubtful[cap.subject.scope].append(cap)
    names = {}
    for scope, group in doubtful.items():
        former = defaultdict(set)
        records = _MODELS[scope].history.filter(id__in={cap.subject.id for cap in group})
        for subject_id, name in records.values_list("id", "name"):
            former[subject_id].add(name)
        for cap in group:
            if any(cap.name == _default(cap, name) for name in former[cap.subject.id]):
                names[cap] = _default(cap, cap.subject.name)
    return names


def _default(cap: Cap, subject_name: str) -> str:
    return default_name(cap.kind, subject_name, cap.period)
