"""One workspace's decisions and counts, for the length of one transaction under its lock."""

from collections.abc import Iterable

import msgspec
from django.db import connection

from apps.core.statements import together
from apps.core.tables import Table, overwriting
from apps.events.models import EventType
from apps.events.outbox import Outbox
from apps.policies.answers import answer_for
from apps.policies.enforcement.tallies import Tallies
from apps.policies.models import Decision, LargeAttributes, PolicyVerdict
from apps.policies.published import published_at
from apps.policies.rules import Ruling, Share
from apps.workspaces.locks import Lock

DECISIONS = Table(Decision)
LARGE_ATTRIBUTES = Table(LargeAttributes)
VERDICTS = Table(PolicyVerdict)

LARGEST_INLINE_ATTRIBUTES = 16 * 1024

_UPDATE_DECISION = overwriting(*Decision.CHANGING_FIELDS)


class Book:
    def __init__(self, lock: Lock) -> None:
        self.lock = lock
        self.now = lock.now
        self.published = published_at(lock)
        self.tallies = Tallies(lock, self.published)
        self._outbox = Outbox(lock)
        # Each row is one object for the whole transaction, so that no change to it is lost.
        self._decisions: dict[str, Decision | None] = {}
        self._changed: dict[int, Decision] = {}
        self._large_attributes: list[LargeAttributes] = []
        self._verdicts: list[PolicyVerdict] = []

    def load(self, external_ids: Iterable[str]) -> None:
        missing = {external_id for external_id in external_ids if external_id not in self._decisions}
        self._decisions.update(dict.fromkeys(missing))
        found = DECISIONS.find(["workspace_id", "external_id"], [(self.lock.workspace_id, id) for id in missing])
        self._decisions.update((decision.external_id, decision) for decision in found)

    def decision(self, external_id: str) -> Decision | None:
        if external_id not in self._decisions:
            self.load([external_id])
        return self._decisions[external_id]

    def overdue(self, at_most: int = 2**31) -> list[Decision]:
        """For the start of a transaction, before any decision has been read."""
        now = connection.ops.adapt_datetimefield_value(self.now)
        condition = "workspace_id = %s AND due_at <= %s ORDER BY due_at LIMIT %s"
        return DECISIONS.where(condition, self.lock.workspace_id, now, at_most)

    def add(self, decision: Decision, attributes: bytes, rulings: Iterable[Ruling]) -> None:
        """Keeps what a new decision was made on. `save` keeps the decision itself."""
        workspace_id = decision.workspace_id
        if len(attributes) <= LARGEST_INLINE_ATTRIBUTES:
            decision.attributes = attributes.decode()
        else:
            self._large_attributes.append(
                LARGE_ATTRIBUTES.new(id=decision.pk, workspace_id=workspace_id, text=attributes.decode())
            )
        self._verdicts += [
            VERDICTS.new(
                id=self.lock.next_id(),
                workspace_id=workspace_id,
                policy_id=ruling.case.policy.id,
                decision_id=decision.pk,
                verdict=ruling.verdict.verdict,
            )
            for ruling in rulings
        ]

    def attributes_of(self, decision: Decision) -> bytes:
        if decision.attributes:
            return decision.attributes.encode()
        unwritten = [row for row in self._large_attributes if row.pk == decision.pk]
        return (unwritten or LARGE_ATTRIBUTES.find(["id"], [(decision.pk,)]))[0].text.encode()

    def save(self, decision: Decision, shares: list[Share] | None = None) -> None:
        if shares is not None:
            decision.shares_json = msgspec.json.encode(shares).decode()
        self._decisions[decision.external_id] = self._changed[decision.pk] = decision

    def announce(self, event_type: EventType, decision: Decision) -> None:
        self._outbox.add(event_type, answer_for(decision), requester_id=decision.requester_id)

    def flush(self) -> None:
        with together():
            DECISIONS.insert(self._changed.values(), _UPDATE_DECISION)
            LARGE_ATTRIBUTES.insert(self._large_attributes)
            VERDICTS.insert(self._verdicts)
            self.tallies.flush()
            self._outbox.flush()
            self.lock.flush()
        for pending in (self._changed, self._large_attributes, self._verdicts):
            pending.clear()
