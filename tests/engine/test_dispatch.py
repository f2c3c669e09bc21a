"""Requests that wait for one workspace share a transaction.

These go through the server's ASGI application, and commit. The `api` fixture does neither.
"""

from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from django.db import InterfaceError

from apps.core.errors import Busy, Unavailable
from apps.engine import dispatch, unit_of_work
from apps.runs.enforcement import admission
from apps.runs.models import Run
from apps.workspaces.locks import locked
from apps.workspaces.models import ApiKey
from apps.workspaces.services.keys import revoke_key
from tests.api import Api
from tests.asgi import running_front
from tests.factories import operator
from tests.processes import eventually

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _time_runs(clock):
    """A transaction reads the clock once, so runs share a time exactly when they share a transaction."""
    clock.move_to(datetime.now(UTC), tick=True)


def post(key, path, body):
    with running_front() as front:
        return front.send(key, "POST", path, json=body).result()


def start(api, run_id, workflow="core/review"):
    return api.key, "/runs", {"workflow": workflow, "id": run_id}


@contextmanager
def waiting_for_the_lock(workspace, *requests):
    """The requests wait, in this order, while the block holds the lock. Afterwards the list has their answers."""
    answers, futures = [], []
    with running_front() as front:
        with locked(workspace.pk):
            for key, path, body in requests:
                futures.append(front.send(key, "POST", path, json=body))
                eventually(lambda: queued(workspace) == len(futures))
            yield answers
        answers += [future.result() for future in futures]
    assert workspace.pk not in dispatch._queues


def queued(workspace):
    return len(queue.waiting) if (queue := dispatch._queues.get(workspace.pk)) else 0


def sent_together(workspace, *requests):
    with waiting_for_the_lock(workspace, *requests) as answers:
        pass
    return answers


def runs_per_transaction():
    return list(Counter(Run.objects.order_by("pk").values_list("created_at", flat=True)).values())


def stored_ids(api):
    return [run["id"] for run in reversed(api.results("/runs"))]


def test_they_are_applied_in_order_in_one_transaction_and_each_gets_its_own_answer(api, workspace):
    limit = api.limit(2, "executions", "core")
    answers = sent_together(workspace, *(start(api, run_id) for run_id in "abcd"))
    assert [(answer.json()["id"], answer.json()["status"]) for answer in answers] == [
        ("a", "running"),
        ("b", "running"),
        ("c", "skipped"),
        ("d", "skipped"),
    ]
    assert (runs_per_transaction(), api.used(limit)) == ([4], 2)


def test_a_refusal_of_the_first_leaves_the_others_in_one_transaction(api, workspace):
    answers = sent_together(workspace, start(api, "a", "core/missing"), start(api, "b"), start(api, "c"))
    assert [answer.status_code for answer in answers] == [404, 201, 201]
    assert (stored_ids(api), runs_per_transaction()) == (["b", "c"], [2])


def test_a_key_that_is_revoked_while_its_request_waits_is_refused(api, workspace):
    other = Api.of(workspace, name="other")
    other.get("/workspace")  # its first use is recorded, which could not be done under the lock
    with waiting_for_the_lock(workspace, start(api, "a"), start(other, "b"), start(api, "c")) as answers:
        revoke_key(operator(workspace), ApiKey.objects.get(name="other"))
    assert [answer.status_code for answer in answers] == [201, 401, 201]
    assert (stored_ids(api), runs_per_transaction()) == (["a", "c"], [2])


@pytest.mark.parametrize("faulty", "abc")
def test_a_fault_fails_only_its_own_request_and_the_others_count_once(api, workspace, monkeypatch, faulty):
    def carry_out(ctx, run, *rest, real=admission.carry_out):
        real(ctx, run, *rest)
        if run.external_id == faulty:
            raise ZeroDivisionError

    limit = api.limit(10, "executions", "core")
    monkeypatch.setattr(admission, "carry_out", carry_out)
    answers = sent_together(workspace, *(start(api, run_id) for run_id in "abc"))
    assert [answer.status_code for answer in answers] == [500 if run_id == faulty else 201 for run_id in "abc"]
    assert stored_ids(api) == [run_id for run_id in "abc" if run_id != faulty]
    assert (runs_per_transaction(), api.used(limit)) == ([1, 1], 2)


def test_after_1000_commands_the_next_request_runs_a_transaction_for_the_rest(api, workspace):
    batch = api.key, "/batch", {"commands": [{"op": "start", "workflow": "core/review"}] * 999}
    answers = sent_together(workspace, batch, *(start(api, run_id) for run_id in "abc"))
    assert [answer.status_code for answer in answers] == [200, 201, 201, 201]
    assert runs_per_transaction() == [1000, 2]


def batch_of(api, run_ids, **fields):
    commands = [{"op": "start", "workflow": "core/review", "id": run_id, **fields} for run_id in run_ids]
    return api.key, "/batch", {"commands": commands}


def test_a_transaction_that_runs_late_leaves_the_rest_and_lets_others_in_between(api, workspace, monkeypatch):
    monkeypatch.setattr(unit_of_work, "SECONDS_FOR_COMMANDS", -1)
    batch, *singles = sent_together(workspace, batch_of(api, "abc"), start(api, "x"), start(api, "y"))
    assert [(result["status"], result["body"]["id"]) for result in batch.json()["results"]] == [(201, n) for n in "abc"]
    assert [answer.json()["id"] for answer in singles] == ["x", "y"]
    assert (stored_ids(api), runs_per_transaction()) == (list("axybc"), [1] * 5)


def test_a_transaction_writes_only_so_many_bytes_of_payloads(api):
    assert post(*batch_of(api, "abcdefg", payload="x" * 1_000_000)).status_code == 200
    assert (stored_ids(api), runs_per_transaction()) == (list("abcdefg"), [5, 2])


def test_a_batch_that_meets_an_outage_partway_says_which_commands_were_applied(api, monkeypatch):
    def transact(workspace_id, work, real=dispatch.transact):
        if Run.objects.exists():
            raise Busy
        return real(workspace_id, work)

    monkeypatch.setattr(unit_of_work, "SECONDS_FOR_COMMANDS", -1)
    monkeypatch.setattr(dispatch, "transact", transact)
    monkeypatch.setattr(dispatch, "_stalls", {})
    assert [result["status"] for result in post(*batch_of(api, "abc")).json()["results"]] == [201, 503, 503]
    assert stored_ids(api) == ["a"]


def test_a_batch_that_is_applied_by_itself_also_says_which_commands_came_before_an_outage(api, monkeypatch):
    def transact(workspace_id, work, real=dispatch.transact):
        if Run.objects.exists():
            raise InterfaceError("connection already closed")
        return real(workspace_id, work)

    monkeypatch.setattr(unit_of_work, "SECONDS_FOR_COMMANDS", -1)
    monkeypatch.setattr(dispatch, "transact", transact)
    _, path, body = batch_of(api, "abc")
    assert [result["status"] for result in api.post(path, **body)["results"]] == [201, 503, 503]


@pytest.mark.parametrize(("outage", "status"), [(Busy, 503), (Unavailable, 201)])
def test_after_a_failed_attempt_only_busy_is_answered_without_trying(api, workspace, monkeypatch, outage, status):
    def fail(*_):
        raise outage

    monkeypatch.setattr(dispatch, "_stalls", {})
    monkeypatch.setattr(dispatch, "_REMEMBER_STALL_SECONDS", 60)
    with monkeypatch.context() as patch:
        patch.setattr(dispatch, "transact", fail)
        assert post(*start(api, "a")).json()["errors"][0]["code"] == outage.code
    with running_front() as front:
        with locked(workspace.pk):
            trying = front.send(api.key, "POST", "/runs", json={"workflow": "core/review"})
            eventually(lambda: queued(workspace) == 1)
            behind = front.send(api.key, "POST", "/runs", json={"workflow": "core/review"})
            eventually(lambda: behind.done() or queued(workspace) == 2)
        assert (trying.result().status_code, behind.result().status_code) == (201, status)
