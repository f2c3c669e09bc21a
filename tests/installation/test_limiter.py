import asyncio
import time

import pytest

from apps.installation.asgi.limiter import Caller, ConcurrencyLimiter, Overloaded

pytestmark = pytest.mark.sqlite

FIRST = Caller("a", 1)


def limiter_of(limit, per_group, timeout=60):
    return ConcurrencyLimiter("requests", limit=limit, limit_per_group=per_group, timeout_seconds=timeout)


async def queue_up(limiter, served, *callers, amount=1):
    async def visit(caller):
        async with limiter.hold(Caller(*caller), amount):
            served.append(caller)
            await asyncio.sleep(0)

    visits = [asyncio.create_task(visit(caller)) for caller in callers]
    await asyncio.sleep(0)
    return visits


def test_groups_are_served_round_robin_and_so_are_their_members():
    async def main():
        limiter, served = limiter_of(1, 1), []
        async with limiter.hold(FIRST):
            visits = await queue_up(limiter, served, "a1", "a1", "a1", "a2", "b1", "c1")
        await asyncio.gather(*visits)
        return served

    assert asyncio.run(main()) == ["a1", "b1", "c1", "a2", "a1", "a1"]


def test_a_group_at_its_share_waits_while_another_is_served():
    async def main():
        limiter, served = limiter_of(100, 60), []
        async with limiter.hold(FIRST, 40):
            waiting, other = await queue_up(limiter, served, "a2", "b1", amount=30)
            await other
            assert served == ["b1"]
        await waiting

    asyncio.run(main())


def test_a_burst_waits_and_a_lasting_queue_is_refused_at_once_and_logged(monkeypatch, caplog):
    async def main():
        limiter, served = limiter_of(1, 1), []
        async with limiter.hold(Caller(7, 1)):
            burst = await queue_up(limiter, served, *[(7, 1)] * 500)
            monkeypatch.setattr(time, "monotonic", lambda real=time.monotonic: real() + 31)
            *late, other_key = await queue_up(limiter, served, (7, 1), (7, 1), (7, 2))
            assert [type(each.exception()) for each in late] == [Overloaded] * 2
        await asyncio.gather(other_key, *burst)
        assert len(served) == 501

    asyncio.run(main())
    assert caplog.messages == [
        "Overloaded with requests, most from workspace 7. Requests refused since the last such message: 1."
    ]


def test_those_who_gave_up_leave_nothing_behind():
    limiter = limiter_of(3, 2, timeout=0.002)

    async def visit(number):
        await asyncio.sleep(number / 20_000)
        async with limiter.hold(Caller(number % 4, number % 3)):
            await asyncio.sleep(0.002)

    async def main():
        return await asyncio.gather(*map(visit, range(1000)), return_exceptions=True)

    assert {type(outcome) for outcome in asyncio.run(main())} == {type(None), Overloaded}
    assert (limiter._free, limiter._queues, limiter._used) == (3, {}, {})


@pytest.mark.parametrize("when", ["while it waits", "as room comes", "once it is admitted"])
def test_a_request_that_is_cancelled_leaves_nothing_behind(when):
    limiter = limiter_of(1, 1)

    async def main():
        served = []
        async with limiter.hold(FIRST):
            cancelled, behind = await queue_up(limiter, served, "a1", "b1")
            if when != "once it is admitted":
                cancelled.cancel()
            if when == "while it waits":
                await asyncio.wait([cancelled])
        cancelled.cancel()
        await asyncio.wait_for(behind, 60)
        return served

    assert asyncio.run(main()) == ["b1"]
    assert (limiter._free, limiter._queues, limiter._used) == (1, {}, {})
