"""Works every counter out again: what is held from the open decisions, and what is settled from the settlements."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import msgspec

from apps.policies import messages
from apps.policies.enforcement.lifecycle import AWAITING_OUTCOME
from apps.policies.enforcement.tallies import Tallies, microseconds
from apps.policies.models import Decision, Settlement, State, Tally
from apps.policies.published import published_at
from apps.policies.rules import CompiledCounter, Share, TallyKey
from apps.workspaces.locks import Lock

_MAY_HOLD = (*AWAITING_OUTCOME, State.AWAITING_APPROVAL, State.AUTHORIZED)


def differences(lock: Lock) -> list[str]:
    """Each figure of a published counter that is not what the records say."""
    counters = published_at(lock).counters
    found = [
        (share, f"held is {stored:,}, but should be {share.amount:,}") for share, stored in _wrongly_held(lock)
    ] + [
        (tally.share, f"settled is {stored:,}, but should be {counted:,}")
        for tally, stored, counted in _wrongly_settled(lock)
    ]
    return [
        f"counter {counters[share.counter_id].full_name}, {messages.group(share.group) or 'whole workspace'}: {wrong}"
        for share, wrong in found
    ]


def rebuild(lock: Lock) -> None:
    tallies = Tallies(lock, published_at(lock))
    for tally, *_ in list(_wrongly_settled(lock)):
        _add_up_again(tally)
    for share, stored in _wrongly_held(lock):
        if share.amount > stored:
            tallies.hold(Share(share.counter_id, share.group, share.amount - stored))
        else:
            tallies.release(Share(share.counter_id, share.group, stored - share.amount, held=True))
    tallies.flush()


def _wrongly_held(lock: Lock) -> list[tuple[Share, int]]:
    """What each such group should hold, and what it does."""
    counters = published_at(lock).counters
    counted: dict[TallyKey, Share] = {}
    decisions = Decision.objects.filter(workspace_id=lock.workspace_id, state__in=_MAY_HOLD)
    for text in decisions.values_list("shares_json", flat=True).iterator():
        for share in msgspec.json.decode(text, type=list[Share]):
            if share.held and share.counter_id in counters:
                counted.setdefault(share.key, Share(share.counter_id, share.group, 0)).amount += share.amount
    stored = {}
    for tally in Tally.objects.filter(counter_id__in=counters).exclude(held="0").iterator():
        key = tally.counter_id, tally.group_key
        stored[key] = int(tally.held)
        counted.setdefault(key, tally.share)
    return [(share, stored.get(key, 0)) for key, share in counted.items() if share.amount != stored.get(key, 0)]


def _wrongly_settled(lock: Lock) -> Iterator[tuple[Tally, int, int]]:
    """Each group that shows a wrong figure now, or will as its window moves on; that figure; and the right one."""
    for counter in published_at(lock).counters.values():
        for tally_id, stored, counted in _wrong_sums(counter, microseconds(lock.now)):
            yield Tally.objects.get(pk=tally_id), stored, counted


def _wrong_sums(counter: CompiledCounter, now: int) -> Iterator[tuple[int, int, int]]:
    opens_after = now - counter.definition.window_seconds * 1_000_000
    rows = Settlement.objects.filter(tally__counter_id=counter.id, at__gt=opens_after).order_by("tally", "-at", "-id")
    columns = ("tally", "at", "amount", "settled_before", "tally__ever_settled", "tally__last_settled_at")
    for tally_id, newest_first in groupby(rows.values_list(*columns).iterator(), itemgetter(0)):
        counted, wrong = 0, None
        for _, at, amount, before, ever, last_at in newest_first:
            counted += amount
            # What is shown while this is the oldest settlement in the window.
            shown = int(ever) - int(before) if last_at >= at else 0
            if shown != counted:
                wrong = tally_id, shown, counted
        if wrong:
            yield wrong


def _add_up_again(tally: Tally) -> None:
    settlements = list(Settlement.objects.filter(tally=tally).order_by("at", "id"))
    total = 0
    for settlement in settlements:
        settlement.settled_before = str(total)
        total += settlement.amount
    Settlement.objects.bulk_update(settlements, ["settled_before"], batch_size=500)
    Tally.objects.filter(pk=tally.pk).update(ever_settled=str(total), last_settled_at=settlements[-1].at)
