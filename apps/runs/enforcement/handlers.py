"""One function for each thing that a runner may ask. Each checks all that it might refuse before it acts."""

import hashlib

import msgspec

from apps.core.errors import Conflict, NotFound
from apps.engine.commands import Answer, new_id, require_same, same_json
from apps.limits.configuration import CompiledWorkflow, Configuration
from apps.limits.matrix import Scope
from apps.prices.catalogue import normalised
from apps.runs import bodies, messages, rules
from apps.runs.answers import RunAnswer, answer_for
from apps.runs.enforcement import admission, calls, consequences, lifecycle, queue, reports, running_totals
from apps.runs.enforcement.context import RunContext
from apps.runs.enforcement.shares import require_callers_id
from apps.runs.enforcement.store import RUNS
from apps.runs.models import Reason, Run, RunStatus
from apps.runs.selectors import as_it_waits
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission


def workflow_at(configuration: Configuration, path: str) -> CompiledWorkflow | None:
    subject = configuration.subject_at(Scope.WORKFLOW, path)
    return subject and configuration.workflows[subject.id]


def start(ctx: RunContext, access: Access, body: bodies.Start) -> Answer:
    if body.id and (run := ctx.store.run(body.id)):
        return _start_again(ctx, access, run, body)
    workflow = workflow_at(ctx.configuration, body.workflow)
    if workflow is None:
        access.require_anywhere(Permission.RUN_EXECUTE)
        raise NotFound(f"There is no workflow {body.workflow!r}. Name it as project/workflow.", attr="workflow")
    access.require(Permission.RUN_EXECUTE, workflow.project.id)

    payload = body.payload_text
    run = RUNS.new(
        workspace_id=access.workspace_id,
        project_id=workflow.project.id,
        workflow_id=workflow.subject.id,
        external_id=body.id or new_id(),
        runner=body.runner or "",
        supervisor=workflow.supervisor,
        lease_seconds=body.lease_seconds or rules.DEFAULT_LEASE_SECONDS,
        payload_bytes=len(payload or b""),
        created_at=ctx.now,
    )
    decision = admission.consider(ctx, run)
    position = queue.next_position(ctx, workflow.project) if decision.status == RunStatus.ON_HOLD else None
    if body.dry_run:
        return Answer(200, answer_for(_as_if_admitted(run, decision), ctx.configuration, position))

    run.id = ctx.lock.next_id()
    ctx.store.add_run(run)
    if payload:
        ctx.store.add_payload(run, payload.decode())
    if body.unchecked:
        admission.record_as_started(ctx, run)
        position = None
    else:
        admission.carry_out(ctx, run, decision)
        if body.attended:
            lifecycle.start_lease(ctx, run)
        if position:
            queue.note_position(ctx, run.id, position)
    return Answer(201, answer_for(run, ctx.configuration, position))


def _as_if_admitted(run: Run, decision: admission.Admission) -> Run:
    run.status, run.reason, run.message = decision.status, decision.reason, decision.message
    run.limits = [messages.snapshot(standing) for standing in decision.behind]
    run.monitored = [messages.snapshot(standing) for standing in decision.check.monitored]
    run.unchecked = decision.unchecked
    return run


def _start_again(ctx: RunContext, access: Access, run: Run, body: bodies.Start) -> Answer:
    access.require(Permission.RUN_EXECUTE, run.project_id)
    stored_payload = ctx.store.payload(run) if run.payload_bytes else None
    pruned = run.payload_bytes and stored_payload is None  # by retention, which leaves nothing to compare
    require_same(
        "Run",
        run.external_id,
        workflow=(ctx.workflow_of(run).path, body.workflow),
        runner=(run.runner, body.runner or ""),
        lease_seconds=(run.lease_seconds, body.lease_seconds or rules.DEFAULT_LEASE_SECONDS),
        payload=(True, bool(body.payload_text) if pruned else same_json(stored_payload, body.payload_text)),
    )
    # The first answer was lost, or Runcap went away while the run waited, and the runner went ahead.
    if body.unchecked and not body.dry_run and run.started_at is None:
        was_stopped = run.reason == Reason.STOPPED_BY_USER and run.message
        admission.record_as_started(ctx, run)
        if was_stopped:
            lifecycle.move(ctx, run, RunStatus.STOPPING, Reason.STOPPED_BY_USER, was_stopped)
    elif not body.dry_run and lifecycle.lost_its_place(run):
        admission.rejoin(ctx, run)
    return Answer(200, present(ctx, run))


def call(ctx: RunContext, access: Access, run: Run, body: bodies.CallRequest) -> RunAnswer:
    access.require(Permission.RUN_EXECUTE, run.project_id)
    body.check()
    terms = normalised(body.terms())
    call_id = _given_or_new_id(ctx, run, body.id)
    require_callers_id(call_id, "id")
    earlier_call, entries = ctx.store.report(run, call_id)
    if earlier_call:
        calls.require_same_call(earlier_call, body)
    elif entries:  # nothing could ever replace its reservation
        raise Conflict(f"Usage was already reported under the id {call_id!r}.", attr="id")
    if lifecycle.has_lapsed(run):
        lifecycle.revive(ctx, run)

    delay = None if earlier_call or run.status != RunStatus.RUNNING else calls.decide(ctx, run, call_id, body, terms)
    answer = present(ctx, run, call_id)
    answer.capped = calls.is_capped(ctx, run, body.model)
    if (reserved := ctx.store.report(run, call_id)[0]) and reserved.reserved_output is not None:
        answer.output_tokens = reserved.reserved_output
    return msgspec.structs.replace(answer, directive="wait", **delay) if delay else answer


def usage(ctx: RunContext, access: Access, run: Run, body: bodies.Report) -> RunAnswer:
    access.require(Permission.RUN_EXECUTE, run.project_id)
    report_id = _given_or_new_id(ctx, run, body.id)
    if entries := reports.record(ctx, run, report_id, body):
        lifecycle.renew_lease(ctx, run)
        if running_totals.is_one_of(entries[-1]):
            report_id = entries[-1].report_id or report_id
    for entry in entries:
        # A report of nothing only releases a reservation; it is no use of the model.
        lifecycle.stop_if_over(ctx, run, entry.llm_model_id if entry.tokens or entry.cost else None)
        if entry.details and calls.CUT_SHORT in entry.details:
            calls.follow_cut_answer(ctx, run, report_id)
    return present(ctx, run, report_id)


def heartbeat(ctx: RunContext, access: Access, run: Run, body: bodies.Heartbeat) -> RunAnswer:
    access.require(Permission.RUN_EXECUTE, run.project_id)
    if lifecycle.has_lapsed(run):
        lifecycle.revive(ctx, run)
    elif lifecycle.lost_its_place(run):
        admission.rejoin(ctx, run)
    lifecycle.renew_lease(ctx, run)
    return present(ctx, run)


def finish(ctx: RunContext, access: Access, run: Run, body: bodies.Finish) -> RunAnswer:
    access.require(Permission.RUN_EXECUTE, run.project_id)
    if body.report:
        reports.record(ctx, run, last_report_id(body.report), body.report, "report.")
    lifecycle.finish(ctx, run, succeeded=body.outcome == "completed", message=body.message)
    answer = present(ctx, run)
    answer.capped = calls.is_capped(ctx, run)
    return answer


def last_report_id(report: bodies.Report) -> str:
    """Without an id of its own it is named by its content, so that a repeated finish counts it once."""
    return report.id or f"finish-{hashlib.sha256(msgspec.json.encode(report, order='sorted')).hexdigest()[:16]}"


def stop(ctx: RunContext, access: Access, run: Run, body: bodies.Stop) -> RunAnswer:
    access.require(Permission.RUN_MANAGE, run.project_id)
    lifecycle.stop_by_hand(ctx, run, access.actor.name, body.message)
    return present(ctx, run)


def _given_or_new_id(ctx: RunContext, run: Run, given: str | None) -> str:
    if given is None:
        given = new_id()
        ctx.store.expect_nothing((run.id, given))
    return given


def present(ctx: RunContext, run: Run, report_id: str | msgspec.UnsetType = msgspec.UNSET) -> RunAnswer:
    """Follows the change through to the other runs, and then says how this one stands."""
    consequences.follow_through(ctx)
    if run.status == RunStatus.ON_HOLD:
        ctx.meter.load_caps(ctx.configuration.slot_caps(run.project_id))
        answer = answer_for(as_it_waits(ctx.meter, run), ctx.configuration, queue.position(ctx, run))
    else:
        answer = answer_for(run, ctx.configuration)
    answer.report_id = report_id
    return answer
