"""What usage calls a project, a workflow or a model, so that one is never taken for another with its slug.

A path such as `core` means the one that has the slug now or, if none has, the newest that had it. Any other that had
it is `core~7`, with its id.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Q

from apps.limits.configuration import Configuration
from apps.limits.matrix import Scope
from apps.llm_models.models import LlmModel

NO_MODEL = "No matching model"


class Name(NamedTuple):
    name: str
    path: str | None
    deleted: bool = False

    @property
    def label(self) -> str:
        return f"{self.name} (deleted)" if self.deleted else self.name


def names_in(configuration: Configuration, scope: Scope) -> dict[int, Name]:
    """By id, with the deleted ones that may have usage. Among the models, 0 stands for none."""
    if scope == Scope.MODEL:
        return _models(configuration.workspace_id) | {0: Name(NO_MODEL, None)}
    workflows = configuration.workflows.values()
    live = configuration.subjects(Scope.PROJECT)
    subjects = {each.id: each for each in (*live, *(workflow.project for workflow in workflows))}
    deleted = subjects.keys() - {each.id for each in live}
    projects = _told_apart((pk, Name(each.name, each.path, pk in deleted)) for pk, each in sorted(subjects.items()))
    if scope == Scope.PROJECT:
        return projects
    return _told_apart(
        (pk, Name(workflow.subject.name, f"{project.path}/{slug}", workflow.deleted or project.deleted))
        for pk, workflow in sorted(configuration.workflows.items())
        for project, slug in [(projects[workflow.project.id], workflow.path.partition("/")[2])]
    )


def _models(workspace_id: int) -> dict[int, Name]:
    models = LlmModel.objects.filter(Q(workspace_id=workspace_id) | Q(workspace=None))
    own_last = sorted(models, key=lambda model: (not model.built_in, model.pk))
    return _told_apart((model.pk, Name(model.name, model.slug, model.is_removed)) for model in own_last)


def _told_apart(names: Iterable[tuple[int, Name]]) -> dict[int, Name]:
    """Of those with one path, the last that is not deleted keeps it, or else the last."""
    namesakes = defaultdict(list)
    for pk, name in sorted(names, key=lambda pair: not pair[1].deleted):
        namesakes[name.path].append((pk, name))
    return {
        pk: name if pk == group[-1][0] else name._replace(path=f"{path}~{pk}")
        for path, group in namesakes.items()
        for pk, name in group
    }
