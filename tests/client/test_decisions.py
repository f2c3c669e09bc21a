import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from runcap_client import AsyncRuncap, Blocked, Conflict, WaitTimeout

from tests.api import Api
from tests.policies.calls import publish, refunds
from tests.processes import eventually

ACTION = "refund.create"


@pytest.fixture(scope="module")
def approver(cluster):
    """The second admin of a workspace with the refunds policy, and the first one's key."""
    slug = f"refunding-{uuid.uuid4().hex}"  # a worker may leave this file and come back to it
    key = cluster.new_workspace(slug=slug)
    other = cluster.output("key", "create", "--workspace", slug, "--role", "Admins", "--name", "approver")
    api = Api(other.strip(), cluster.servers[1])
    publish(api, refunds())
    api.askers_key = key
    return api


@pytest.fixture(scope="module")
def shared_key(approver):
    return approver.askers_key


@pytest.fixture
def refund(live):
    return lambda amount: {"amount": amount, "customer": live.project, "currency": "GBP"}


@pytest.fixture
def counted(live, refund):
    def counted():
        values = live.create("/decisions", action=ACTION, attributes=refund(0))["policies"]["refunds"]["counters"]
        return values["refunded"]["settled"], values["refunded"]["held"]

    return counted


def test_success_settles_at_the_held_or_the_actual_amount(runcap, refund, counted):
    with runcap.decide(ACTION, refund(100)):
        assert counted() == (0, 100)
    with runcap.decide(ACTION, refund(100)) as decision:
        decision.report("success", refund(30))
    assert (decision.state.state, counted()) == ("settled", (130, 0))


def test_only_a_reported_failure_releases(runcap, refund, counted):
    with pytest.raises(TimeoutError), runcap.decide(ACTION, refund(100)):
        raise TimeoutError
    with runcap.decide(ACTION, refund(7)) as decision:
        decision.report("failure")
    assert counted() == (0, 100)


def test_a_block_raises(runcap, refund):
    with pytest.raises(Blocked, match="daily-cap"), runcap.decide(ACTION, refund(200_001)):
        pytest.fail("It went ahead.")


@pytest.mark.parametrize("approve", [True, False])
def test_it_waits_for_the_approval(live, runcap, approver, refund, counted, approve):
    def act():
        with runcap.decide(ACTION, refund(60_000), id=live.project):
            return "done"

    with ThreadPoolExecutor() as pool:
        acting = pool.submit(act)
        eventually(lambda: counted() == (0, 60_000))
        approver.post(f"/decisions/{live.project}/approval", approve=approve)
        assert isinstance(acting.exception(30), type(None) if approve else Blocked)
    assert counted() == (60_000 * approve, 0)


def test_giving_up_on_an_approval_frees_its_hold_unless_the_caller_can_come_back(live, runcap, refund, counted):
    for id in (None, live.project):
        with pytest.raises(WaitTimeout), runcap.decide(ACTION, refund(60_000), id=id, timeout=0.1):
            pytest.fail("It went ahead.")
    assert counted() == (0, 60_000)


def test_more_tasks_wait_for_approvals_than_have_a_long_poll(live, approver, refund):
    ids = [f"{live.project}-{number}" for number in range(7)]

    async def act(id):
        async with AsyncRuncap().decide(ACTION, refund(60_000) | {"customer": id}, id=None if id == ids[0] else id):
            return "done"

    def approve_all():
        for id in ids[1:]:
            eventually(
                lambda id=id: approver.request("POST", f"/decisions/{id}/approval", {"approve": True}).is_success
            )

    def held():
        attributes = refund(0) | {"customer": ids[0]}
        counters = live.create("/decisions", action=ACTION, attributes=attributes)["policies"]["refunds"]["counters"]
        return counters["refunded"]["held"]

    async def main():
        cancelled, *others = (asyncio.create_task(act(id)) for id in ids)
        await asyncio.to_thread(eventually, held)
        cancelled.cancel()
        await asyncio.to_thread(approve_all)
        return await asyncio.gather(*others)

    assert asyncio.run(main()) == ["done"] * 6
    eventually(lambda: not held())


def test_one_executor_wins_a_managed_decision(refund, counted):
    async def execute(client, decision_id):
        async with client.execute(decision_id):
            return "done"

    async def race():
        client = AsyncRuncap()
        async with client.decide(ACTION, refund(1)):
            authorized = await client.authorize(ACTION, refund(100), expires_in_seconds=60)
        return await asyncio.gather(*(execute(client, authorized.id) for _ in range(5)), return_exceptions=True)

    assert sorted(type(result).__name__ for result in asyncio.run(race())) == [Conflict.__name__] * 4 + ["str"]
    assert counted() == (101, 0)


def test_an_execution_that_raises_stays_held(runcap, refund, counted):
    with pytest.raises(TimeoutError), runcap.execute(runcap.authorize(ACTION, refund(100)).id) as execution:
        raise TimeoutError
    assert (execution.state.state, counted()) == ("uncertain", (0, 100))


@pytest.mark.parametrize("name", [".", ".."])
def test_an_id_of_dots_reaches_its_own_run_and_decision(runcap, live, refund, name):
    with runcap.run(live.path, id=name), runcap.decide(ACTION, refund(1), id=name) as decision:
        pass
    assert (decision.state.state, [run["status"] for run in live.listed()]) == ("settled", ["completed"])
