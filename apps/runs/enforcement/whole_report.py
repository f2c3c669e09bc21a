"""The ledger entries that one report makes: the corrections of its estimate, and an entry for each model that ran."""

from apps.limits.matrix import Kind, Scope
from apps.limits.rules import Cap, Spend
from apps.runs.enforcement.shares import FURTHER_SHARE
from apps.runs.models import LedgerEntry

_CORRECTION = LedgerEntry.Kind.CORRECTION


def amount_of(entry: LedgerEntry, kind: Kind) -> int:
    if kind == Kind.EXECUTIONS:
        return int(entry.kind == LedgerEntry.Kind.EXECUTION)
    return Spend(entry.tokens, entry.cost).of(kind)


class WholeReport:
    """Follows the ledger, and holds the newest entry with those before it that belong to the same report."""

    def __init__(self) -> None:
        self._entries: list[LedgerEntry] = []

    def follow(self, entry: LedgerEntry) -> None:
        # A report's first entry has a position of its own, unless it takes an estimate's place.
        may_belong = entry.position != entry.id or (entry.report_id or "").startswith(FURTHER_SHARE)
        if may_belong and self._entries and self._belongs(entry):
            self._entries.append(entry)
        else:
            self._entries = [entry]

    def _belongs(self, entry: LedgerEntry) -> bool:
        first, last = self._entries[0], self._entries[-1]
        if (last.run_id, last.recorded_at) != (entry.run_id, entry.recorded_at):
            return False
        is_further_share = (entry.report_id or "").startswith(FURTHER_SHARE)
        return is_further_share or (last.kind == _CORRECTION and first.position == entry.position)

    @property
    def newest(self) -> LedgerEntry:
        return self._entries[-1]

    @property
    def head(self) -> LedgerEntry:
        """The entry with the id that the report and its call share."""
        return next(entry for entry in self._entries if entry.kind != _CORRECTION)

    def shares(self, cap: Cap) -> list[LedgerEntry]:
        return [entry for entry in self._counted_by(cap) if entry.kind != _CORRECTION]

    def amount(self, cap: Cap) -> int:
        return sum(amount_of(entry, cap.kind) for entry in self.shares(cap))

    def rise(self, cap: Cap) -> int:
        """What the newest entry adds to the limit's count, beyond the estimate that the report replaces."""
        if cap.has_window and self.newest.position <= cap.counts_after:
            return 0
        return min(amount_of(self.newest, cap.kind), sum(amount_of(each, cap.kind) for each in self._counted_by(cap)))

    def _counted_by(self, cap: Cap) -> list[LedgerEntry]:
        subject = cap.subject
        return [entry for entry in self._entries if subject.scope != Scope.MODEL or entry.llm_model_id == subject.id]
