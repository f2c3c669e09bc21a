"""POST /runs/{id}/calls with the input and the output apart."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from runcap_metering.reservations import AMPLE_OUTPUT, CallRates

from apps.limits.matrix import Kind, Period, Scope
from apps.limits.rules import Cap, Standing, Subject
from apps.runs import rules


@pytest.fixture
def ask(api):
    def ask(input, output, least=None, run=None, model="claude-opus-4-8", **more):
        figures = {"input_tokens": input, "output_tokens": output, "min_output_tokens": least}
        answer = api.post(f"/runs/{(run or api.start())['id']}/calls", model=model, **figures, **more)
        return answer.get("output_tokens", answer["directive"])

    return ask


@pytest.mark.parametrize(
    ("maximum", "output", "least", "answer"),
    [
        (10**6, 128_000, 1024, 128_000),
        (101_000, 128_000, 1024, 50_000),
        (21_000, 128_000, 1024, 16_000),
        (10_000, 128_000, 1024, 9000),
        (2024, 128_000, 1024, 1024),
        (2023, 128_000, 1024, "stop"),
        (41_000, 40_000, None, 40_000),
        (40_999, 40_000, None, "stop"),
        (1000, 0, None, 0),
    ],
)
def test_the_output_is_what_there_is_room_for(api, ask, maximum, output, least, answer):
    limit = api.limit(maximum)
    assert ask(1000, output, least) == answer
    assert api.standing(limit)["reserved"] == (0 if answer == "stop" else 1000 + answer)


def test_it_waits_for_others_reservations_rather_than_take_less_than_is_ample(api, ask):
    api.limit(30_000)
    first = api.start()
    assert [ask(0, 128_000, 1024, first, id="a"), ask(0, 128_000, 1024), ask(0, 14_000, 1024)] == [
        16_000,
        "wait",
        14_000,
    ]
    api.report(first, 0, "a")
    assert ask(0, 128_000, 1024) == 16_000


@pytest.mark.parametrize(
    ("more", "reserved"),
    [
        ({}, "1.25"),  # a one-hour cache write is the dearest input
        ({"features": ["cache_write"]}, "0.875"),
        ({"features": []}, "0.75"),
        ({"features": [], "service_tier": "fast"}, "1.50"),
        ({"features": [], "batch": True}, "0.375"),
        ({"features": [], "inference_geo": "us"}, "0.825"),
        ({"features": [], "tool_calls": 5}, "0.80"),
        ({"model": "gpt-5.4", "service_tier": "flex"}, "0.40"),
        ({"model": "gpt-5.4", "service_tier": "auto"}, "0.80"),
        ({"features": [], "inference_geo": "auto"}, "0.825"),
    ],
)
def test_input_is_priced_at_the_dearest_input_rate_that_it_can_meet(api, ask, more, reserved):
    limit = api.limit("100", "cost")
    ask(100_000, 10_000, **more)
    assert api.standing(limit)["reserved"] == reserved


def test_a_cost_limit_lowers_the_output(api, ask):
    api.limit("0.20", "cost", period="run")
    assert ask(10_000, 64_000, 1024, features=[]) == 6000


def test_a_limit_in_monitor_mode_lowers_nothing(api, ask):
    api.limit(5000, mode="monitor")
    fits, does_not = api.start(), api.start()
    assert [ask(1000, 64_000, 1024, fits), ask(6000, 64_000, 1024, does_not)] == [64_000, 64_000]
    assert len(api.run(does_not)["monitored"]) == 1
    assert api.run(fits)["monitored"] == []


def test_a_loose_bound_neither_stops_the_run_nor_settles_for_little(api, ask):
    limit, run = api.limit(40_000), api.start()
    assert [ask(input, 64_000, 1024, run, loose=True) for input in (50_000, 30_000)] == ["wait", "wait"]
    assert (api.run(run)["status"], api.standing(limit)["reserved"]) == ("running", 0)
    assert ask(20_000, 64_000, 1024, run, loose=True) == 16_000


def test_asking_again_gives_the_same_answer(api, ask):
    limit, run = api.limit(101_000), api.start()
    assert [ask(1000, 128_000, 1024, run, id="c") for _ in range(2)] == [50_000] * 2
    assert api.standing(limit)["reserved"] == 51_000
    body = {"id": "c", "model": "claude-opus-4-8", "input_tokens": 1000, "output_tokens": 50_000}
    api.refused(409, "POST", f"/runs/{run['id']}/calls", body)


def test_a_report_keeps_the_terms_of_its_reservation(api, ask):
    run = api.start()
    ask(10**6, 10**5, run=run, id="c", model="openai/gpt-oss-120b", provider="groq")
    figures = {"input_tokens": 10**6, "output_tokens": 10**5}
    assert api.post(f"/runs/{run['id']}/usage", id="c", model="openai/gpt-oss-120b", **figures)["cost"] == "0.401"


def test_an_answer_that_is_cut_short_leaves_a_run_with_room_running(api, ask):
    api.limit(101_000)
    run = api.start()
    ask(1000, 128_000, 1024, run, id="c")
    answer = api.post(f"/runs/{run['id']}/usage", id="c", model="m", input_tokens=900, output_tokens=50_000)
    assert (answer["directive"], "cut short at 50,000 tokens" in answer["message"]) == ("go", True)


@pytest.mark.parametrize(
    ("body", "attr"),
    [
        ({"input_tokens": 1}, "output_tokens"),
        ({"min_output_tokens": 1}, "input_tokens"),
        ({"input_tokens": 1, "output_tokens": 1, "estimated_tokens": 2}, "estimated_tokens"),
        ({"input_tokens": 1, "output_tokens": 1, "min_output_tokens": 2}, "min_output_tokens"),
        ({"input_tokens": 10**12, "output_tokens": 1}, "output_tokens"),
        ({"input_tokens": 1.5, "output_tokens": 1}, "input_tokens"),
        ({"provider": "gorq"}, "provider"),
        ({"id": f"total.{'0' * 24}.0000000000100-retry"}, "id"),
    ],
)
def test_a_bad_reservation_names_its_field(api, body, attr):
    assert api.refused(400, "POST", f"/runs/{api.start()['id']}/calls", {"model": "m", **body})["attr"] == attr


amounts = st.integers(0, 200_000)


@given(st.lists(st.tuples(st.booleans(), amounts, amounts, amounts), max_size=3), amounts, amounts, amounts, amounts)
def test_what_is_granted_fits_and_only_the_least_is_ever_refused(limits, input, output, least, rate):
    subject = Subject(Scope.WORKSPACE, 1, None, "Acme")
    standings = [
        Standing(Cap(1, "", Kind.COST if is_cost else Kind.TOKENS, subject, Period.DAY, maximum), used, reserved)
        for is_cost, maximum, used, reserved in limits
    ]
    ask = rules.CallSize(input, max(output, least), least, CallRates(input * 7, rate * 10))
    granted = rules.output_to_reserve(standings, ask)
    outcome = rules.on_call(standings, ask.spend(granted)).outcome
    assert least <= granted <= ask.output
    assert (outcome == rules.Outcome.REFUSE) == (
        rules.on_call(standings, ask.spend(least)).outcome == rules.Outcome.REFUSE
    )
    if granted < min(ask.output, AMPLE_OUTPUT):
        assert rules.on_call(standings, ask.spend(granted + 1)).outcome == rules.Outcome.REFUSE
