"""One workspace's decisions, and their shares of its counters, for the length of one unit of work."""

from collections.abc import Iterable

import msgspec
from django.db import connection

from apps.core.tables import IdentityMap, Table
from apps.engine.unit_of_work import Context, UnitOfWork
from apps.events.models import EventType
from apps.policies.answers import answer_for
from apps.policies.models import Decision, LargeAttributes, PolicyVerdict
from apps.policies.published import published_at
from apps.policies.rules import Ruling, Share
from apps.workspaces.locks import LockState

DECISIONS = Table(Decision)
LARGE_ATTRIBUTES = Table(LargeAttributes)
VERDICTS = Table(PolicyVerdict)

LARGEST_INLINE_ATTRIBUTES = 16 * 1024


def overdue(lock: LockState, at_most: int = 2**31) -> list[Decision]:
    """For the start of a transaction, before any decision has been read."""
    now = connection.ops.adapt_datetimefield_value(lock.now)
    return DECISIONS.where(
        "workspace_id = %s AND due_at <= %s ORDER BY due_at LIMIT %s", lock.workspace_id, now, at_most
    )


class DecisionContext(Context):
    def __init__(self, work: UnitOfWork) -> None:
        super().__init__(work)
        self.published = published_at(self.lock)
        self._decisions = IdentityMap(DECISIONS, "workspace_id", "external_id")

    def load(self, external_ids: Iterable[str]) -> None:
        self._decisions.load((self.lock.workspace_id, external_id) for external_id in external_ids)

    def decision(self, external_id: str) -> Decision | None:
        return self._decisions.get((self.lock.workspace_id, external_id))

    def add(self, decision: Decision, attributes: bytes, rulings: Iterable[Ruling]) -> None:
        """Keeps what a new decision was made on. `save` keeps the decision itself."""
        workspace_id = decision.workspace_id
        self.work.document_bytes += len(attributes)
        if len(attributes) <= LARGEST_INLINE_ATTRIBUTES:
            decision.attributes = attributes.decode()
        else:
            large = LARGE_ATTRIBUTES.new(id=decision.pk, workspace_id=workspace_id, text=attributes.decode())
            self.work.save(LARGE_ATTRIBUTES, large)
        for ruling in rulings:
            verdict = VERDICTS.new(
                id=self.lock.next_id(),
                workspace_id=workspace_id,
                policy_id=ruling.case.policy.id,
                decision_id=decision.pk,
                verdict=ruling.verdict.verdict,
            )
            self.work.save(VERDICTS, verdict)

    def attributes_of(self, decision: Decision) -> bytes:
        if decision.attributes:
            return decision.attributes.encode()
        self.work.flush_rows()
        return LARGE_ATTRIBUTES.find(("id",), [(decision.pk,)])[0].text.encode()

    def save(self, decision: Decision, shares: list[Share] | None = None) -> None:
        if shares is not None:
            decision.shares_json = msgspec.json.encode(shares).decode()
        self._decisions.add(decision)
        self.work.save(DECISIONS, decision)

    def announce(self, event_type: EventType, decision: Decision) -> None:
        self.outbox.add(event_type, answer_for(decision), requester_id=decision.requester_id)

    def load_counters(self, shares: Iterable[Share]) -> None:
        self.counters.load(self.published.counter_of(share) for share in shares if self.published.is_in_force(share))

    def standing(self, share: Share) -> tuple[int, int]:
        counter = self.published.counter_of(share)
        return self.counters.settled(counter), self.counters.held(counter)

    def counts(self, share: Share) -> bool:
        return share.amount > 0 and self.published.is_in_force(share)

    def hold(self, share: Share) -> None:
        share.held = True
        if self.counts(share):
            self.counters.hold(self.published.counter_of(share), share.amount)

    def release(self, share: Share) -> None:
        if share.held and self.counts(share):
            self.counters.hold(self.published.counter_of(share), -share.amount)
        share.held = False

    def settle(self, share: Share, decision: Decision) -> None:
        if self.counts(share):
            self.counters.settle(self.published.counter_of(share), share.amount, decision.pk)
