"""The counter layer by itself. What limits and policies make of it is tested with them."""

from datetime import timedelta

import pytest

from apps.counters.counter import Counter
from apps.counters.counters import Counters
from apps.engine.unit_of_work import Context
from apps.limits.windows import Calendar
from apps.workspaces.locks import held_lock, peek
from tests.factories import WorkspaceFactory


@pytest.fixture
def workspace_id(db, clock):
    return WorkspaceFactory().pk


def daily(now, group):
    return Counter("1", group, Calendar("UTC", "monday").window("day", now))


def rolling(now, group):
    return Counter("1", group, timedelta(hours=12))


@pytest.mark.parametrize("counter", [daily, rolling])
def test_a_settled_amount_counts_in_its_own_group_until_it_leaves_the_window(workspace_id, clock, counter):
    def settle(ctx):
        ctx.counters.settle(counter(ctx.now, "a"), 5)
        ctx.counters.settle(counter(ctx.now, "a"), 2)
        return ctx.counters.settled(counter(ctx.now, "a"))

    def stored(group):
        state = peek(workspace_id)
        return Counters(state).settled(counter(state.now, group))

    assert [Context.transact(workspace_id, settle) for _ in range(2)] == [7, 14]
    clock.shift(12 * 3600 - 1)
    assert (stored("a"), stored("b")) == (14, 0)
    clock.shift(1)
    assert stored("a") == 0


@pytest.mark.parametrize("counter", [Counter("1", "a"), Counter("1", "a", timedelta(hours=1))])
def test_a_held_amount_counts_until_it_is_released(workspace_id, clock, counter):
    Context.transact(workspace_id, lambda ctx: ctx.counters.hold(counter, 5))
    clock.shift(40 * 86_400)
    Context.transact(workspace_id, lambda ctx: ctx.counters.hold(counter, -2))
    assert Counters(peek(workspace_id)).held(counter) == 3


def test_only_the_holder_of_the_lock_can_write_through_it(workspace_id):
    with pytest.raises(AttributeError):
        peek(workspace_id).release_due = True
    with pytest.raises(RuntimeError, match="not locked"):
        held_lock(workspace_id)
