import pytest

from apps.runs import tasks


def test_large_reports_add_up(api):
    limit, run = api.limit(10**10), api.start()
    api.report(run, 1_500_000_000)
    assert api.report(run, 1_500_000_000)["tokens"] == api.used(limit) == 3_000_000_000


def test_cached_tokens_are_parts_of_the_input(api):
    run = api.start()
    parts = {"input_tokens": 1000, "output_tokens": 300, "cache_read_tokens": 800, "cache_write_tokens": 100}
    assert api.report(run, None, step="plan", **parts)["tokens"] == 1300
    (entry,) = api.results(f"/runs/{run['id']}/usage")
    assert entry.items() >= (parts | {"step": "plan", "model": "opus", "kind": "report"}).items()


def test_a_report_counts_once_per_id_and_run(api):
    limit, run, other = api.limit(1000), api.start(), api.start()
    assert api.report(run, 10, "a") == api.report(run, 10, "a")
    api.report(other, 10, "a")
    for change in ({"tokens": 11}, {"model": "gpt"}, {"step": "x"}):
        api.refused(409, "POST", f"/runs/{run['id']}/usage", {"id": "a", "model": "opus", "tokens": 10} | change)
    assert api.used(limit) == 20


def test_a_repeated_finish_counts_its_report_once_and_keeps_the_outcome(api):
    run = api.start()
    first = api.finish(run, report={"model": "opus", "tokens": 10})
    assert api.finish(run, "failed", report={"model": "opus", "tokens": 10}) == first
    assert (first["status"], first["tokens"]) == ("completed", 10)


def test_usage_counts_whatever_the_status(api):
    limit, finished = api.limit(10), api.start()
    api.finish(finished)
    api.report(finished, 10)
    skipped = api.start()
    assert (api.report(skipped, 5)["status"], api.used(limit)) == ("skipped", 15)


def test_a_filled_limit_stops_every_run_that_it_covers(api):
    api.workflow("core/other")
    api.workflow("docs/write")
    api.limit(100, subject="core")
    runs = [api.start(path) for path in ("core/review", "core/other", "docs/write")]
    assert api.report(runs[0], 99)["directive"] == "go"
    stopped = api.report(runs[0], 1)
    assert (stopped["directive"], stopped["reason"]) == ("stop", "stopped_by_limit")
    assert stopped["message"] == (
        "Stopped: 1 limit is full. Project core is at 100 of 100 tokens today (resets 2027-03-18)."
    )
    assert api.statuses(runs) == ["stopping", "stopping", "running"]


def test_a_stopping_run_keeps_its_slot_and_then_fails_whatever_it_says(api):
    api.limit(1, "parallel", "core")
    api.limit(10, period="run")
    run, waiting = api.start(), api.start()
    assert api.report(run, 11)["stop_deadline"] == "2027-03-17T12:05:00Z"
    assert api.run(waiting)["status"] == "on_hold"
    finished = api.finish(run)
    assert (finished["status"], finished["reason"], finished["limits"][0]["used"]) == ("failed", "stopped_by_limit", 11)
    assert api.run(waiting)["status"] == "running"


def test_at_exactly_a_per_run_maximum_it_may_finish_but_not_call(api):
    api.limit(10, period="run")
    finishing, calling = api.start(), api.start()
    assert api.report(finishing, 10)["directive"] == api.report(calling, 10)["directive"] == "go"
    assert (api.finish(finishing)["status"], api.call(calling)["status"]) == ("completed", "stopping")


def test_a_per_run_limit_covers_runs_that_start_after_it(api):
    api.limit(1, "parallel", "core")
    earlier, waiting = api.start(), api.start()
    assert api.limit(10, period="run")["used"] is None
    assert api.report(earlier, 50)["directive"] == "go"
    api.finish(earlier)
    assert api.report(waiting, 50)["directive"] == "stop"


def test_a_last_report_stops_others_but_not_its_own_run(api):
    api.limit(100)
    run, other = api.start(), api.start()
    api.finish(run, report={"model": "opus", "tokens": 500})
    assert api.statuses([run, other]) == ["completed", "stopping"]


@pytest.mark.parametrize(
    ("fields", "change"),
    [
        ({"maximum": 100}, {"maximum": 50}),
        ({"maximum": 100, "period": "run"}, {"maximum": 49}),
        ({"maximum": 50, "enabled": False}, {"enabled": True}),
        ({"maximum": 50, "mode": "monitor"}, {"mode": "enforce"}),
    ],
)
def test_an_edit_that_leaves_no_room_stops_runs_at_once(api, fields, change):
    limit, run = api.limit(subject="core/review", **fields), api.start()
    assert api.report(run, 50)["directive"] == "go"
    api.edit(limit, **change)
    assert api.run(run)["status"] == "stopping"


def test_monitor_mode_notes_each_run_that_it_would_have_stopped(api):
    limit = api.limit(10, mode="monitor")
    run, other = api.start(), api.start()
    api.report(run, 10)
    assert api.call(run, "c", 99)["directive"] == api.report(run, 5, "c")["directive"] == "go"
    for each in (run, other):
        assert [(noted["id"], noted["used"]) for noted in api.run(each)["monitored"]] == [(limit["id"], 10)]


def test_a_model_limit_stops_only_runs_that_use_the_model(api):
    api.create("/models", slug="opus", matches=["claude-opus-*"])
    limit = api.limit(100, scope="model", subject="opus")
    filler, caller, reporter, bystander = (api.start() for _ in range(4))
    api.report(filler, 100, model="Claude-Opus-4")
    assert api.statuses([filler, caller, reporter]) == ["stopping", "running", "running"]
    assert api.call(caller)["directive"] == api.report(reporter, 1)["directive"] == "stop"
    assert (
        api.call(bystander, model="gpt-5")["directive"] == api.report(bystander, 9, model="gpt-5")["directive"] == "go"
    )
    assert api.used(limit) == 101


def test_a_person_stops_a_running_run_and_cancels_a_waiting_one(api):
    api.limit(1, "parallel", "core")
    running, waiting = api.start(), api.start()
    stopped = api.post(f"/runs/{running['id']}/stop", message="Wrong ticket")
    assert (stopped["status"], stopped["reason"]) == ("stopping", "stopped_by_user")
    assert stopped["message"] == "Stopped by test key: Wrong ticket"
    assert api.post(f"/runs/{waiting['id']}/stop")["status"] == "cancelled"
    assert api.post(f"/runs/{running['id']}/stop") == stopped


def test_a_reported_failure_keeps_its_message(api):
    failed = api.finish(api.start(), "failed", message="Out of memory")
    assert (failed["status"], failed["reason"], failed["message"]) == ("failed", "reported_failure", "Out of memory")


class TestReservations:
    def test_of_ten_requests_with_room_for_one_exactly_one_goes(self, api):
        limit = api.limit(200_000)
        api.report(api.start(), 150_000)
        answers = [api.call(api.start(), "c", 30_000) for _ in range(10)]
        assert [answer["directive"] for answer in answers] == ["go"] + ["wait"] * 9
        assert (answers[1]["status"], answers[1]["limits"][0]["id"]) == ("running", limit["id"])
        assert api.standing(limit).items() >= {"used": 150_000, "reserved": 30_000}.items()

        api.report(answers[0], 20_000, "c")
        assert api.call(answers[1], "c", 30_000)["directive"] == "go"

    @pytest.mark.parametrize("period", ["day", "run"])
    def test_an_estimate_that_cannot_fit_stops_that_run_alone(self, api, period):
        api.limit(1000, period=period)
        run, other = api.start(), api.start()
        api.report(run, 400)
        stopped = api.call(run, "c", 601)
        assert "601 tokens" in stopped["message"]
        assert "room for 600" in stopped["message"]
        assert (stopped["status"], api.call(other, "c", 600)["directive"]) == ("stopping", "go")

    def test_a_runs_own_reservations_count_against_its_per_run_limit(self, api):
        api.limit(1000, period="run")
        run = api.start()
        assert [api.call(run, name, 600)["directive"] for name in "ab"] == ["go", "wait"]

    def test_a_repeated_call_reserves_once(self, api):
        limit, run = api.limit(1000), api.start()
        assert api.call(run, "c", 600) == api.call(run, "c", 600)
        api.refused(409, "POST", f"/runs/{run['id']}/calls", {"id": "c", "model": "opus", "estimated_tokens": 5})
        api.report(run, 0, "c")
        api.call(run, "c", 600)
        assert api.standing(limit).items() >= {"used": 0, "reserved": 0}.items()

    def test_a_call_without_an_id_is_told_the_one_to_report_under(self, api):
        limit, run = api.limit(1000), api.start()
        api.report(run, 7, api.call(run, None, 600)["report_id"])
        assert api.standing(limit).items() >= {"used": 7, "reserved": 0}.items()

    def test_it_counts_against_the_current_window_and_a_later_limit(self, api, clock):
        run = api.start()
        api.call(run, "a", 600)
        clock.shift(24 * 3600)
        assert api.limit(1000)["reserved"] == 600
        assert api.call(run, "b", 600)["directive"] == "wait"

    @pytest.mark.parametrize("ending", ["timeout", "finish"])
    def test_one_left_open_counts_at_its_estimate_until_a_report_corrects_it(self, api, clock, ending):
        limit, run = api.limit(1000), api.start()
        api.call(run, "c", 600)
        clock.shift(15 * 60)
        tasks.sweep() if ending == "timeout" else api.finish(run)
        assert api.standing(limit).items() >= {"used": 600, "reserved": 0}.items()
        assert api.report(run, 250, "c")["tokens"] == api.report(run, 250, "c")["tokens"] == api.used(limit) == 250
        assert [entry["kind"] for entry in api.results(f"/runs/{run['id']}/usage")] == [
            "estimate",
            "correction",
            "report",
        ]

    def test_a_correction_stays_in_the_window_that_had_room_for_it(self, api, clock):
        limit, run = api.limit(1000), api.start()
        api.call(run, "c", 600)
        api.finish(run)
        clock.shift(24 * 3600)
        assert (api.report(run, 250, "c")["tokens"], api.used(limit)) == (250, 0)


class TestVoiding:
    def test_it_reverses_the_report_into_the_audit_trail(self, api):
        limit, run = api.limit(1000), api.start(id="r")
        api.report(run, 5000, "oops")
        assert api.post("/runs/r/usage/oops/void", reason="Typo")["tokens"] == api.used(limit) == 0
        assert api.start()["status"] == "running"
        (entry,) = api.results("/audit?entity_type=voided_report")
        assert entry["after"] == {"run": "r", "report": "oops", "tokens": 5000, "cost": "0.50", "reason": "Typo"}

        api.refused(409, "POST", "/runs/r/usage/oops/void", {"reason": "Again"})
        api.refused(404, "POST", "/runs/r/usage/other/void", {"reason": "Typo"})
        assert api.report(run, 5000, "oops")["tokens"] == 0

    def test_it_takes_nothing_from_a_count_that_never_held_the_report(self, api, clock):
        daily, run = api.limit(1000), api.start(id="r")
        api.report(run, 100, "old")
        monthly = api.limit(1000, period="month")
        clock.shift(24 * 3600)
        api.report(run, 7)
        api.post("/runs/r/usage/old/void", reason="Typo")
        assert (api.used(daily), api.used(monthly)) == (7, 7)

    def test_a_report_that_follows_a_voided_estimate_counts_and_can_be_voided_too(self, api):
        limit, run = api.limit(1000), api.start(id="r")
        api.call(run, "c", 600)
        api.finish(run)
        api.post("/runs/r/usage/c/void", reason="Never made")
        assert api.report(run, 40, "c")["tokens"] == api.used(limit) == 40
        assert api.post("/runs/r/usage/c/void", reason="Really")["tokens"] == api.used(limit) == 0
