"""Notices downtime and steps of the clock, by comparing each sweep's time with that of the last."""

import logging
from datetime import UTC, datetime, timedelta

import msgspec
from django.conf import settings
from django.db import transaction

from apps.core import clock
from apps.core.clock import TOLERANCE, Step
from apps.core.database import end_transaction_if_silent
from apps.runs.models import LastSweep, PendingClockStep, Run
from apps.workspaces.models import Workspace, WorkspaceLock

logger = logging.getLogger(__name__)

SWEEP_INTERVAL = timedelta(seconds=settings.SWEEP_INTERVAL_SECONDS)
_STEPS_REMEMBERED = 20


@transaction.atomic
def read_clock() -> datetime:
    """Whichever schedule comes first notes a step, for each workspace to apply once under its own lock."""
    end_transaction_if_silent()
    last, _ = LastSweep.objects.select_for_update().get_or_create(pk=1, defaults={"at": clock.now()})
    step = Step(last.at, clock.now())
    if abs(step.size) > TOLERANCE:
        step, steps = _match(step, _steps(last))
        last.steps = msgspec.to_builtins(steps[-_STEPS_REMEMBERED:])
        _announce(step)
    elif step.size > 3 * SWEEP_INTERVAL:
        _announce(step)
    if not -TOLERANCE <= step.size <= timedelta():  # else another schedule's clock is a little ahead
        last.at = step.after
        last.save()
    _find_clocks_ahead(step.after, _steps(last))
    return step.after


def confirmed_time(wait: timedelta) -> datetime:
    """The time for what cannot be undone. It leaves out a step ahead until that has stood for `wait`."""
    if not (last := LastSweep.objects.first()):
        return clock.now()
    seen = min(last.at, clock.now())
    return seen - sum(
        (step.size for step in _steps(last) if not step.is_back and step.after > seen - wait), timedelta()
    )


def _steps(last: LastSweep) -> list[Step]:
    return [Step(datetime.fromisoformat(before), datetime.fromisoformat(after)) for before, after, _ in last.steps]


def _match(step: Step, steps: list[Step]) -> tuple[Step, list[Step]]:
    """The step with the one that it undoes, if any; and the steps that then still stand."""
    for index, earlier in enumerate(steps):
        if step.is_back:
            returns = earlier.before - TOLERANCE <= step.after < earlier.after
        else:
            returns = earlier.is_back and step.before < earlier.before <= step.after + TOLERANCE
        # What is left when the steps cancel out is downtime, which cannot be negative.
        left = sum((each.size for each in steps[index:]), step.size)
        if returns and left >= -TOLERANCE:
            undone = Step(earlier.before, min(each.after for each in steps[index:]))
            remainder = [Step(earlier.before, earlier.before + left)] if left > TOLERANCE else []
            return step._replace(undoes=undone), steps[:index] + remainder
    return step, [*steps, step]


def _announce(step: Step) -> None:
    seconds = step.size.total_seconds()
    if step.is_back or step.undoes:
        logger.warning("The clock stepped by %+.0f seconds.", seconds)
        workspace_ids = set(Workspace.objects.values_list("pk", flat=True))
    else:
        logger.info("No sweep ran for %.0f seconds, which are added to the open leases.", seconds)
        workspace_ids = set(Run.objects.filter(due_at__gt=step.before).values_list("workspace_id", flat=True))
    PendingClockStep.objects.bulk_create(PendingClockStep.of(pk, step) for pk in workspace_ids)


def _find_clocks_ahead(now: datetime, steps: list[Step]) -> None:
    """For a wrong clock that no schedule saw, because none ran until it had been put right."""
    ahead = WorkspaceLock.objects.filter(latest_time__gt=int((now + TOLERANCE).timestamp()))
    ahead = ahead.exclude(pk__in=PendingClockStep.objects.values("workspace_id"))
    # What is dated before a step back that still stands may well be right.
    undone = Step(now, max([now, *(step.before for step in steps)]) + 2 * TOLERANCE)
    for workspace_id, seconds in ahead.values_list("pk", "latest_time"):
        step = Step(datetime.fromtimestamp(seconds, UTC), now, undone)
        ahead_by = -step.size.total_seconds()
        logger.warning("Workspace %s was changed by a clock that was %.0f seconds ahead.", workspace_id, ahead_by)
        PendingClockStep.of(workspace_id, step).save()
