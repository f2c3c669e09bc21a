"""`runcap usage verify` and `rebuild`, on policies' counters."""

from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from apps.counters.models import RollingTotal, Settlement
from tests.policies.calls import publish, refund, refunds, report, standing


@pytest.fixture
def history(api, agent, clock):
    """1 has left the window; 20, 300 and 4,000 are settled; 60,507 is held, in each way that it can be."""
    for amount in (1, 20, 300, 4000):
        report(agent, refund(agent, amount))
        clock.shift(7 * 3600)
    refund(agent, 7), refund(agent, 500, managed=True), refund(agent, 60_000)
    report(agent, refund(agent, 9), "failure")
    assert refund(agent, 10**6)["result"] == "block"
    assert standing(api) == (4320, 60_507)


def usage(action):
    call_command("usage", action, stdout=StringIO())


@pytest.mark.parametrize(
    ("damage", "difference"),
    [
        (lambda: RollingTotal.objects.update(held="0"), "held is 0, but should be 60,507"),
        (lambda: RollingTotal.objects.update(held="70000"), "held is 70,000, but should be 60,507"),
        (lambda: RollingTotal.objects.update(ever_settled="5000"), "settled is 4,999, but should be 4,320"),
        (lambda: RollingTotal.objects.update(last_settled_at=0), "settled is 0, but should be 4,320"),
        (lambda: Settlement.objects.filter(amount=300).update(settled_before="0"), "is 4,321, but should be 4,300"),
    ],
)
def test_verify_names_a_wrong_counter_and_rebuild_mends_it(api, history, clock, damage, difference):
    usage("verify")
    damage()
    with pytest.raises(CommandError, match="differ"):
        call_command("usage", "verify", stdout=(output := StringIO()))
    assert output.getvalue().startswith("acme: counter refunds.refunded, customer")
    assert difference in output.getvalue()
    usage("rebuild")
    assert standing(api) == (4320, 60_507)
    clock.shift(7 * 3600)
    assert standing(api) == (4300, 60_007)


def test_settlements_that_have_left_the_window_are_not_needed(history):
    assert Settlement.objects.filter(amount=1).delete()[0] == 1
    usage("verify")


def test_holds_in_a_counter_that_was_restarted_are_not_expected(api, history):
    publish(api, refunds({"window_seconds": 60}), confirm_restart=True)
    usage("verify")
