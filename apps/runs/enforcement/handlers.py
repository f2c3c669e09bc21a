"""One function for each thing that a runner may ask. Each checks all that it might refuse before it acts."""

import hashlib

import msgspec

from apps.core.errors import Conflict, NotFound
from apps.engine.commands import Answer, new_id, require_same, same_json
from apps.limits.configuration import Configuration, WorkflowLimits
from apps.limits.matrix import Scope
from apps.limits.totals import waiting_key
from apps.prices.catalogue import normalised
from apps.runs import bodies, messages, rules
from apps.runs.answers import RunAnswer, answer_for
from apps.runs.enforcement import admission, calls, consequences, lifecycle, reports, running_totals
from apps.runs.enforcement.book import Book
from apps.runs.enforcement.shares import require_callers_id
from apps.runs.enforcement.store import RUNS
from apps.runs.models import Reason, Run, RunStatus
from apps.runs.selectors import describe
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission


def route_at(configuration: Configuration, path: str) -> WorkflowLimits | None:
    workflow = configuration.subject_at(Scope.WORKFLOW, path)
    return workflow and configuration.routes[workflow.id]


def start(book: Book, access: Access, body: bodies.Start) -> Answer:
    if body.id and (run := book.store.run(body.id)):
        return _start_again(book, access, run, body)
    route = route_at(book.configuration, body.workflow)
    if route is None:
        access.require_anywhere(Permission.RUN_EXECUTE)
        raise NotFound(f"There is no workflow {body.workflow!r}. Name it as project/workflow.", attr="workflow")
    access.require(Permission.RUN_EXECUTE, route.project.id)

    payload = body.payload_text
    run = RUNS.new(
        workspace_id=access.workspace_id,
        project_id=route.project.id,
        workflow_id=route.workflow.id,
        external_id=body.id or new_id(),
        runner=body.runner or "",
        supervisor=route.supervisor,
        lease_seconds=body.lease_seconds or rules.DEFAULT_LEASE_SECONDS,
        payload_bytes=len(payload or b""),
        created_at=book.now,
    )
    decision = admission.consider(book, run)
    position = None
    if decision.status == RunStatus.ON_HOLD and book.totals.available:
        position = book.totals[waiting_key(route.project)] + 1
    if body.dry_run:
        return Answer(200, answer_for(_as_if_admitted(run, decision), book.configuration, position))

    run.id = book.lock.next_id()
    book.store.add_run(run)
    if payload:
        book.store.add_payload(run, payload.decode())
    if body.unchecked:
        admission.record_as_started(book, run)
        position = None
    else:
        admission.carry_out(book, run, decision)
        if body.attended:
            lifecycle.start_lease(book, run)
    return Answer(201, answer_for(run, book.configuration, position))


def _as_if_admitted(run: Run, decision: admission.Admission) -> Run:
    run.status, run.reason, run.message = decision.status, decision.reason, decision.message
    run.limits = [messages.snapshot(standing) for standing in decision.behind]
    run.monitored = [messages.snapshot(standing) for standing in decision.verdict.monitored]
    run.unchecked = decision.unchecked
    return run


def _start_again(book: Book, access: Access, run: Run, body: bodies.Start) -> Answer:
    access.require(Permission.RUN_EXECUTE, run.project_id)
    stored_payload = book.store.payload(run) if run.payload_bytes else None
    pruned = run.payload_bytes and stored_payload is None  # by retention, which leaves nothing to compare
    require_same(
        "Run",
        run.external_id,
        workflow=(book.route(run).path, body.workflow),
        runner=(run.runner, body.runner or ""),
        lease_seconds=(run.lease_seconds, body.lease_seconds or rules.DEFAULT_LEASE_SECONDS),
        payload=(True, bool(body.payload_text) if pruned else same_json(stored_payload, body.payload_text)),
    )
    # The first answer was lost, or Runcap went away while the run waited, and the runner went ahead.
    if body.unchecked and not body.dry_run and run.started_at is None:
        was_stopped = run.reason == Reason.STOPPED_BY_USER and run.message
        admission.record_as_started(book, run)
        if was_stopped:
            lifecycle.move(book, run, RunStatus.STOPPING, Reason.STOPPED_BY_USER, was_stopped)
    elif not body.dry_run and lifecycle.lost_its_place(run):
        admission.rejoin(book, run)
    return Answer(200, present(book, run))


def call(book: Book, access: Access, run: Run, body: bodies.CallRequest) -> RunAnswer:
    access.require(Permission.RUN_EXECUTE, run.project_id)
    body.check()
    terms = normalised(body.terms())
    call_id = _given_or_new_id(book, run, body.id)
    require_callers_id(call_id, "id")
    earlier_call, entries = book.store.report(run, call_id)
    if earlier_call:
        calls.require_same_call(earlier_call, body)
    elif entries:  # nothing could ever replace its reservation
        raise Conflict(f"Usage was already reported under the id {call_id!r}.", attr="id")
    if lifecycle.has_lapsed(run):
        lifecycle.revive(book, run)

    delay = None if earlier_call or run.status != RunStatus.RUNNING else calls.decide(book, run, call_id, body, terms)
    answer = present(book, run, call_id)
    answer.capped = calls.is_capped(book, run, body.model)
    if (reserved := book.store.report(run, call_id)[0]) and reserved.reserved_output is not None:
        answer.output_tokens = reserved.reserved_output
    return msgspec.structs.replace(answer, directive="wait", **delay) if delay else answer


def usage(book: Book, access: Access, run: Run, body: bodies.Report) -> RunAnswer:
    access.require(Permission.RUN_EXECUTE, run.project_id)
    report_id = _given_or_new_id(book, run, body.id)
    if entries := reports.record(book, run, report_id, body):
        lifecycle.renew_lease(book, run)
        if running_totals.is_one_of(entries[-1]):
            report_id = entries[-1].report_id or report_id
    for entry in entries:
        # A report of nothing only releases a reservation; it is no use of the model.
        lifecycle.stop_if_over(book, run, entry.llm_model_id if entry.tokens or entry.cost else None)
        if entry.details and calls.CUT_SHORT in entry.details:
            calls.follow_cut_answer(book, run, report_id)
    return present(book, run, report_id)


def heartbeat(book: Book, access: Access, run: Run, body: bodies.Heartbeat) -> RunAnswer:
    access.require(Permission.RUN_EXECUTE, run.project_id)
    if lifecycle.has_lapsed(run):
        lifecycle.revive(book, run)
    elif lifecycle.lost_its_place(run):
        admission.rejoin(book, run)
    lifecycle.renew_lease(book, run)
    return present(book, run)


def finish(book: Book, access: Access, run: Run, body: bodies.Finish) -> RunAnswer:
    access.require(Permission.RUN_EXECUTE, run.project_id)
    if body.report:
        reports.record(book, run, last_report_id(body.report), body.report, "report.")
    lifecycle.finish(book, run, succeeded=body.outcome == "completed", message=body.message)
    answer = present(book, run)
    answer.capped = calls.is_capped(book, run)
    return answer


def last_report_id(report: bodies.Report) -> str:
    """Without an id of its own it is named by its content, so that a repeated finish counts it once."""
    return report.id or f"finish-{hashlib.sha256(msgspec.json.encode(report, order='sorted')).hexdigest()[:16]}"


def stop(book: Book, access: Access, run: Run, body: bodies.Stop) -> RunAnswer:
    access.require(Permission.RUN_MANAGE, run.project_id)
    lifecycle.stop_by_hand(book, run, access.actor.name, body.message)
    return present(book, run)


def _given_or_new_id(book: Book, run: Run, given: str | None) -> str:
    if given is None:
        given = new_id()
        book.store.expect_nothing((run.id, given))
    return given


def present(book: Book, run: Run, report_id: str | msgspec.UnsetType = msgspec.UNSET) -> RunAnswer:
    """Follows the change through to the other runs, and then says how this one stands."""
    consequences.follow_through(book)
    if run.status == RunStatus.ON_HOLD:
        book.store.flush()  # its place in line is counted in the database
    (answer,) = describe(book.meter, [run])
    answer.report_id = report_id
    return answer
