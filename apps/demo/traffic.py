"""Pretend runners. All that they know is in the database, so the history and the live job are the same code."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

import msgspec
from django.db.models import Count
from runcap_metering.usage import MOST_TOKENS

from apps.core import clock
from apps.demo.catalogue import JOBS, LARGE_RUNS, Job
from apps.engine.commands import Command
from apps.engine.dispatch import submit_all
from apps.limits.matrix import Kind, Scope
from apps.limits.meter import Reading
from apps.runs import bodies
from apps.runs.models import Run, RunStatus
from apps.runs.operations import CALL, FINISH, START, USAGE
from apps.workspaces.access import Access

_RUNNER = "sample-runner"  # runs that a visitor starts are left to the visitor
_ACTIVE = (RunStatus.RUNNING, RunStatus.STOPPING, RunStatus.ON_HOLD)
_LONGEST_QUEUE = 3
_STEPS_A_SECOND = 0.3
_STEPS_OF_A_LOOP = 30
_FAILURES = ("A tool call timed out.", "The provider answered 529 three times.", "The output did not fit the schema.")


class Runners:
    def __init__(self, access: Access, chance: random.Random) -> None:
        self._access = access
        self._chance = chance

    def active_runs(self) -> list[tuple[str, str, int, int, Job]]:
        """Id, status, tokens reserved, calls made and job."""
        workflows = Reading(self._access.workspace_id).configuration.workflows
        runs = Run.objects.filter(workspace_id=self._access.workspace_id, status__in=_ACTIVE, runner=_RUNNER)
        rows = runs.values_list("external_id", "status", "reserved", "workflow").annotate(made=Count("calls"))
        return [
            (run_id, status, reserved, calls, job)
            for run_id, status, reserved, workflow_id, calls in rows
            if (job := JOBS.get(workflows[workflow_id].path))
        ]

    def tick(self, arrivals: Sequence[tuple[Job, int]], pace: float) -> bool:
        """Triggers the arrivals, and moves that share of the runs on by a step. Returns whether any is left."""
        active = self.active_runs()
        waiting = Counter(job.project for _, status, _, _, job in active if status == RunStatus.ON_HOLD)
        commands = [_start(job, number) for job, number in arrivals if waiting[job.project] < _LONGEST_QUEUE]
        for run_id, status, reserved, calls, job in active:
            if status != RunStatus.ON_HOLD and self._chance.random() < pace:
                commands += self._next_step(job, run_id, calls, reserved, stopping=status == RunStatus.STOPPING)
        self._submit(commands)
        return bool(active or arrivals)

    def live_second(self) -> None:
        """A run's number follows from the time, so triggering it again each second changes nothing."""
        second = int(clock.now().timestamp())
        arrivals = [
            (job, (second // job.every * job.burst + index) % 10**7)
            for job in JOBS.values()
            if job.every
            for index in range(job.burst)
        ]
        self.tick(arrivals, _STEPS_A_SECOND)

    def make_large_runs(self) -> None:
        reading = Reading(self._access.workspace_id)
        configuration = reading.configuration
        for path, share in LARGE_RUNS.items():
            caps = configuration.caps_of(configuration.subject_at(Scope.WORKFLOW, path))
            for standing in reading.standings([cap for cap in caps if cap.kind == Kind.TOKENS and cap.has_window]):
                job, window = JOBS[path], configuration.calendar.window(standing.cap.period, reading.now)
                start = _start(job, int(window.label.replace("-", "")))
                tokens = round(standing.cap.maximum * share) - (standing.used or 0)
                runs = Run.objects.filter(workspace_id=self._access.workspace_id, external_id=start.body.id)
                if 0 < tokens <= MOST_TOKENS and not runs.exists():
                    step, model = next(iter(job.steps.items()))
                    report = bodies.Report(model=model, step=step, tokens=tokens)
                    finish = Command(FINISH, bodies.Finish(outcome="completed", report=report), start.body.id)
                    self._submit([start, finish])

    def _next_step(self, job: Job, run_id: str, calls: int, reserved: int, *, stopping: bool) -> Iterator[Command]:
        loops = job.loops_one_in and int(run_id.rpartition("-")[2]) % job.loops_one_in == 0
        steps = list(islice(cycle(job.steps.items()), _STEPS_OF_A_LOOP if loops else len(job.steps)))
        if reserved:
            step, model = steps[calls - 1]
            tokens = int(reserved * self._chance.uniform(0.65, 0.95))
            output = int(tokens * self._chance.uniform(0.03, 0.12))
            report = bodies.Report(
                id=f"call-{calls}",
                model=model,
                step=step,
                input_tokens=tokens - output,
                output_tokens=output,
                cache_read_tokens=int(tokens * self._chance.uniform(0.3, 0.8)),
            )
            yield Command(USAGE, report, run_id)
        if calls < len(steps) and not stopping:
            estimate = int(job.tokens / len(job.steps) * self._chance.uniform(0.7, 1.8))
            call = bodies.CallRequest(id=f"call-{calls + 1}", model=steps[calls][1], estimated_tokens=estimate)
            yield Command(CALL, call, run_id)
        elif not stopping and self._chance.random() < 0.04:
            yield Command(FINISH, bodies.Finish(outcome="failed", message=self._chance.choice(_FAILURES)), run_id)
        else:
            yield Command(FINISH, bodies.Finish(outcome="completed"), run_id)

    def _submit(self, commands: Sequence[Command]) -> None:
        # Refusals are left unread: a visitor may have deleted a workflow, and the rest must go on.
        if commands:
            submit_all(self._access, commands)


def _start(job: Job, number: int) -> Command:
    payload = msgspec.Raw(msgspec.json.encode(job.payload(number)))
    return Command(
        START, bodies.Start(workflow=job.path, id=f"{job.trigger}-{number}", runner=_RUNNER, payload=payload)
    )
