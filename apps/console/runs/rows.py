"""Runs, and the slots that they take, as the tables show them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from apps.limits.counters import running_counter, waiting_counter
from apps.limits.matrix import Kind, Mode, Scope
from apps.limits.meter import Reading
from apps.limits.rules import Subject
from apps.limits.selectors import may_read
from apps.runs.answers import RunAnswer
from apps.runs.models import Reason, Run, RunStatus
from apps.runs.selectors import describe
from apps.ui.views import WorkspacePage
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission

_WAYS_TO_END = {RunStatus.RUNNING: "Stop", RunStatus.ON_HOLD: "Cancel"}


@dataclass
class RunRow:
    run: Run
    answer: RunAnswer
    url: str
    status: RunStatus
    reason: str
    # How long it ran, or has run or waited so far.
    elapsed: timedelta | None
    # "Stop" or "Cancel", if this person can.
    way_to_end: str
    workflow_exists: bool


def run_rows(page: WorkspacePage, runs: Sequence[Run]) -> list[RunRow]:
    # Read after the runs, so that it knows every one of their workflows.
    reading = Reading(page.workspace.pk)
    rows = []
    for run, answer in zip(runs, describe(reading, runs), strict=True):
        status = RunStatus(run.status)
        since = run.created_at if status == RunStatus.ON_HOLD else run.started_at
        may_end = page.access.has(Permission.RUN_MANAGE, run.project_id)
        rows.append(
            RunRow(
                run,
                answer,
                page.url("run", run.external_id),
                status,
                reason=Reason(answer.reason).label if answer.reason else "",
                elapsed=(run.finished_at or reading.now) - since if since else None,
                way_to_end=_WAYS_TO_END.get(status, "") if may_end else "",
                workflow_exists=not reading.configuration.workflows[run.workflow_id].deleted,
            )
        )
    return rows


class Slots(NamedTuple):
    subject: Subject
    in_use: int
    waiting: int
    # Its enforced parallel limit, if it has one and this person may read it.
    maximum: int | None

    @property
    def is_full(self) -> bool:
        return self.maximum is not None and self.in_use >= self.maximum


def slots_of(access: Access, reading: Reading, subjects: Sequence[Subject]) -> list[Slots] | None:
    """None if the running totals cannot be read."""
    reading.load(each for subject in subjects for each in (running_counter(subject), waiting_counter(subject)))
    if not reading.counters.available:
        return None
    slots = []
    for subject in subjects:
        caps = reading.configuration.caps_of(subject) if may_read(access, subject) else []
        maximums = (
            cap.maximum for cap in caps if cap.kind == Kind.PARALLEL and cap.enabled and cap.mode == Mode.ENFORCE
        )
        in_use, waiting = map(reading.counters.held, (running_counter(subject), waiting_counter(subject)))
        slots.append(Slots(subject, in_use, waiting, next(maximums, None)))
    return slots


class Activity(NamedTuple):
    total: Slots
    busy_projects: list[Slots]


def activity(access: Access, reading: Reading, permission: Permission = Permission.RUN_READ) -> Activity | None:
    """The slots of the projects on which this person has the permission, fullest first."""
    workspace = reading.configuration.workspace
    projects = [each for each in reading.configuration.subjects(Scope.PROJECT) if access.has(permission, each.id)]
    slots = slots_of(access, reading, [workspace, *projects])
    if slots is None:
        return None
    total, *others = slots
    if not access.has(permission):
        total = Slots(workspace, sum(each.in_use for each in others), sum(each.waiting for each in others), None)
    busy = [each for each in others if each.in_use or each.waiting]
    return Activity(total, sorted(busy, key=lambda each: (-each.waiting, -each.in_use, each.subject.name)))
