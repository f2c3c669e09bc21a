"""A document's projects and workflows: checked before the lock is taken, and written together."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from apps.core.errors import Refusal
from apps.core.validation import check
from apps.declarative import rules
from apps.declarative.selectors import Export
from apps.projects import services as projects
from apps.workflows import services as workflows
from apps.workspaces import bulk
from apps.workspaces.access import Access


class ProjectChanges:
    """No slug can clash: a document changes none, and whoever may create one sees all that could have it."""

    def __init__(self, access: Access, present: Export, steps: Sequence[rules.Step]) -> None:
        self._projects = {entry.slug: present.rows[id(entry)] for entry in present.config.projects or ()}
        self._removed: dict[str, dict[str, Any]] = defaultdict(dict)
        self._saved: dict[str, list[tuple[Any, bulk.Values]]] = defaultdict(list)
        for change, old, new in steps:
            row: Any = old and present.rows[id(old.entry)]
            if new is None:
                self._removed[change.type][change.key] = row
                continue
            before = row and row.audit_values()
            with rules.placed_at(new.attr):
                if row:
                    (workflows.change_workflow if new.owner else projects.change_project)(access, row, new.values)
                elif new.owner:
                    row = workflows.new_workflow(
                        access, self._projects[new.owner[1]], slug=new.entry.slug, **new.values
                    )
                else:
                    row = self._projects[change.key] = projects.new_project(access, slug=change.key, **new.values)
                check(row, unchecked=["project"])  # which may not have been saved yet
            self._saved[change.type].append((row, before))

    def remove(self, access: Access, type: str) -> None:
        keys, rows = list(self._removed[type]), list(self._removed[type].values())
        try:
            (projects.delete_projects if type == "project" else workflows.delete_workflows)(access, rows)
        except Refusal as refusal:
            others = f" and {len(keys) - 1:,} more" if keys[1:] else ""
            refusal.detail = f"The {type} “{keys[0]}”{others} cannot be pruned. {refusal.detail}"
            raise

    def save(self, type: str) -> None:
        bulk.save_all(self._saved[type])
