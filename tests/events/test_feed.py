import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.events.outbox import Outbox
from apps.projects.models import Project
from apps.runs import tasks
from apps.runs.models import LastSweep
from apps.workspaces.locks import locked
from apps.workspaces.models import ApiKey
from tests.api import Api
from tests.events.steps import release, skip
from tests.factories import WorkspaceFactory


def told(api, query=""):
    return [(event["type"], event["data"].get("id")) for event in api.results(f"/events{query}")]


def test_each_change_that_a_dispatcher_must_act_on_is_told_once(api, clock):
    api.limit(1, "parallel", "core")
    api.limit(100)
    first, second, _ = api.start(id="a", lease_seconds=30), api.start(id="b"), api.start(id="c")
    clock.shift(30)
    LastSweep.objects.all().delete()
    tasks.sweep()
    api.report(second, 100)
    api.report(second, 1)
    api.finish(second)
    api.finish(first)
    api.start(id="d")
    api.post("/runs", workflow="core/review", dry_run=True)
    kinds = ["run.expired", "run.released", "run.stopping", "run.skipped", "run.skipped"]
    about_runs = list(zip(kinds, "abbcd", strict=True))
    assert told(api) == [*about_runs[:3], ("limit.threshold", None), *about_runs[3:]]


def test_a_run_that_went_ahead_by_itself_is_not_released(api):
    api.limit(0, "parallel", "core")
    api.start(id="r")
    assert api.post("/runs", workflow="core/review", id="r", unchecked=True)["status"] == "running"
    assert told(api) == []


def test_a_plain_start_touches_no_event(api):
    with CaptureQueriesContext(connection) as queries:
        api.start()
    assert [query for query in queries if "events_" in query["sql"]] == []


def test_the_payload_comes_exactly_as_sent(api):
    api.limit(1, "parallel", "core")
    first, payload = api.start(), rb'{"z": 1.10, "a": "\u0000"}'
    api.expect(201, "POST", "/runs", b'{"workflow": "core/review", "payload": %b}' % payload)
    api.finish(first)
    assert b'"attended":false,"payload":%b}' % payload in api.request("GET", "/events").content


def test_a_key_sees_only_its_projects_and_payloads_take_more(api, workspace):
    api.workflow("other/review")
    for project in ("core", "other"):
        release(api, project, "private")
    core = Project.objects.get(slug="core")

    def seen(**grant):
        events = Api.of(workspace, **grant).results("/events")
        return [(event["data"]["id"], event["data"].get("payload", "hidden")) for event in events]

    assert seen(role="Members") == [("core", "hidden"), ("other", "hidden")]
    assert seen(role="Services", projects=[core]) == [("core", "private")]
    assert seen(permissions=["run.manage"]) == [("core", "private"), ("other", "private")]
    assert seen(permissions=["workspace.manage", "audit.read"]) == []


def test_decisions_are_told_to_their_readers_and_to_whoever_asked(api, workspace):
    asker, other = Api.of(workspace, "Services", name="asker"), Api.of(workspace, "Services")
    with locked(workspace.pk) as lock:
        outbox = Outbox(lock)
        outbox.add("decision.answered", {"id": "d"}, requester_id=ApiKey.objects.get(name="asker").user_id)
        outbox.flush()
    readers = (asker, Api.of(workspace, "Auditors"), other, Api.of(workspace, "Members"))
    assert [len(told(reader)) for reader in readers] == [1, 1, 0, 0]


def test_pages_follow_each_other_and_the_cursor_goes_on_from_the_end(api):
    api.limit(0)
    skip(api, 70)
    page = api.get("/events?page_size=60")
    rest = api.get(page["next"].partition("/api/v1")[2])
    assert [event["data"]["id"] for event in page["results"] + rest["results"]] == [f"r{n}" for n in range(70)]
    assert api.get(f"/events?after={rest['cursor']}") == {"results": [], "cursor": rest["cursor"], "next": None}
    assert api.get("/events?after=now")["cursor"] == rest["cursor"] == rest["results"][-1]["id"]
    api.start(id="late")
    assert told(api, f"?after={rest['cursor']}") == [("run.skipped", "late")]


def test_a_cursor_from_elsewhere_is_refused_rather_than_skipping_events(api):
    other = Api.of(WorkspaceFactory())
    other.workflow()
    for each in (api, other):
        each.limit(0)
        each.start()
    for reader, owner in ((api, other), (other, api)):
        assert reader.refused(400, "GET", f"/events?after={owner.get('/events')['cursor']}")["attr"] == "after"


@pytest.mark.parametrize("query", ["after=-1", "after=x", "after=" + "9" * 30, "wait=nan", "page_size=0", "since=1"])
def test_bad_queries(api, query):
    assert api.refused(400, "GET", f"/events?{query}")["attr"] == query.partition("=")[0]


def test_a_reader_misses_nothing_while_two_processes_write(apis):
    apis[0].limit(0)
    seen, cursor = [], "0"
    with ThreadPoolExecutor(6) as pool:
        started = [pool.submit(apis[n % 2].start, id=f"r{n}") for n in range(120)]
        deadline = time.monotonic() + 60
        while len(seen) < 120 and time.monotonic() < deadline:
            page = apis[0].get(f"/events?after={cursor}&wait=2")
            seen += page["results"]
            cursor = page["cursor"]
    assert sorted(event["data"]["id"] for event in seen) == sorted(run.result()["id"] for run in started)
    assert [int(event["id"]) for event in seen] == sorted(int(event["id"]) for event in seen)


def test_a_wait_ends_with_an_event_from_another_process(apis):
    threading.Timer(0.3, release, [apis[1]]).start()
    assert told(apis[0], "?wait=30") == [("run.released", "core")]
