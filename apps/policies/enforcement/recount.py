"""What the policies' counters should hold, by the decisions that are still open."""

import msgspec

from apps.counters.counter import Counter
from apps.counters.counters import Counters
from apps.counters.recount import Recount
from apps.policies import messages
from apps.policies.enforcement.lifecycle import AWAITING_OUTCOME
from apps.policies.models import Decision, State
from apps.policies.published import published_at
from apps.policies.rules import Share
from apps.workspaces.locks import LockState

_MAY_HOLD = (*AWAITING_OUTCOME, State.AWAITING_APPROVAL, State.AUTHORIZED)


def recount_decisions(lock: LockState) -> Recount:
    published, counters = published_at(lock), Counters(lock)
    decisions = Decision.objects.filter(workspace_id=lock.workspace_id, state__in=_MAY_HOLD)
    for text in decisions.values_list("shares_json", flat=True).iterator():
        for share in msgspec.json.decode(text, type=list[Share]):
            if share.held and share.amount and published.is_in_force(share):
                counters.hold(published.counter_of(share), share.amount)

    def name(counter: Counter) -> str:
        group = messages.group(msgspec.json.decode(counter.group)) or "whole workspace"
        return f"counter {published.counters[int(counter.measure)].full_name}, {group}"

    return Recount(counters, [published.counter_of(Share(pk, {}, 0)) for pk in published.counters], name)
