"""Reading policies, decisions and live values."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

import msgspec
from django.db.models import Max, Q, QuerySet

from apps.core import clock
from apps.core.database import snapshot
from apps.core.errors import Invalid, NotFound
from apps.counters.counters import Counters
from apps.counters.models import RollingTotal
from apps.policies import bodies, messages, rules, searching
from apps.policies.answers import DecisionAnswer, GroupAnswer, directive_for
from apps.policies.definitions import Definition
from apps.policies.enforcement import lifecycle
from apps.policies.enforcement.context import overdue
from apps.policies.matching import Criterion, any_of, matching
from apps.policies.models import (
    EXCEEDED,
    NOT_ALLOWING,
    Decision,
    LargeAttributes,
    Policy,
    PolicyVerdict,
    PolicyVersion,
    Result,
    State,
)
from apps.policies.published import published_at
from apps.workspaces.access import Access
from apps.workspaces.locks import peek
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import one, time_span


def may_read_policies(access: Access) -> bool:
    return access.has(Permission.POLICY_READ) or access.has(Permission.POLICY_EDIT)


def _policies_ever(access: Access) -> QuerySet[Policy]:
    if not may_read_policies(access):
        access.require(Permission.POLICY_READ)
    return Policy.objects.filter(workspace_id=access.workspace_id)


def visible_policies(access: Access) -> QuerySet[Policy]:
    return _policies_ever(access).filter(deleted_at=None)


def deleted_policies(access: Access) -> QuerySet[Policy]:
    """Those that left versions behind, and whose slug no later policy has taken."""
    latest = _policies_ever(access).values("slug").annotate(latest=Max("pk")).values("latest")
    return Policy.objects.filter(pk__in=latest, deleted_at__isnull=False, version__isnull=False)


def latest_by_slug(access: Access, slug: str) -> Policy:
    """It may have been deleted."""
    return one(_policies_ever(access).filter(slug=slug).order_by("-pk"), f"policy {slug!r}")


def versions_of(policy: Policy) -> QuerySet[PolicyVersion]:
    """With those of the deleted policies that had its slug, since decisions name a version by slug and number."""
    versions = PolicyVersion.objects.filter(policy__workspace_id=policy.workspace_id, policy__slug=policy.slug)
    return versions.select_related("policy")


def version_of(policy: Policy, number: int, policy_id: int | None = None) -> PolicyVersion:
    """Earlier releases began at 1 again when a slug was reused. `policy_id` tells such versions apart."""
    versions = versions_of(policy).filter(Q(policy_id=policy_id) if policy_id else Q(), number=number)
    version = versions.order_by("pk").last()
    if version is None:
        raise NotFound(f"This policy has no version {number}.")
    return version


def next_version(policy: Policy) -> int:
    return int(policy.version or versions_of(policy).aggregate(last=Max("number"))["last"] or 0) + 1


def versions_behind(decisions: Sequence[Decision]) -> dict[tuple[int, str], PolicyVersion]:
    """By a decision's id and a policy's slug: the version that gave the verdict."""
    numbers = {(each.pk, slug): verdict.version or 0 for each in decisions for slug, verdict in each.verdicts.items()}
    rows = PolicyVerdict.objects.filter(decision_id__in=[decision.pk for decision in decisions])
    policy_ids = {(pk, slug): each for pk, slug, each in rows.values_list("decision_id", "policy__slug", "policy_id")}
    versions = PolicyVersion.objects.filter(policy_id__in=set(policy_ids.values()), number__in=set(numbers.values()))
    found = {(version.policy_id, version.number): version for version in versions.select_related("policy")}
    return {key: found[policy_id, numbers[key]] for key, policy_id in policy_ids.items()}


def policy_by_slug(access: Access, slug: str) -> Policy:
    return one(visible_policies(access).filter(slug=slug), f"policy {slug!r}")


def visible_decisions(access: Access) -> QuerySet[Decision]:
    return Decision.objects.filter(any_of(_readable(access)), workspace_id=access.workspace_id)


def _readable(access: Access) -> list[Q]:
    """Any one is enough, and none is needed by those who read all. `answers.may_read` asks the same of one decision."""
    if access.has(Permission.POLICY_READ):
        return []
    readable = []
    if access.has(Permission.DECISION_REQUEST):
        readable += [Q(requester_id=access.actor.user_id), Q(claimer_id=access.actor.user_id)]
    if access.has(Permission.DECISION_APPROVE):
        readable.append(Q(result=Result.REQUIRE_APPROVAL))
    if not readable:
        access.require(Permission.POLICY_READ)
    return readable


def decision_by_id(access: Access, decision_id: str) -> Decision:
    return lifecycle.as_it_stands(
        one(visible_decisions(access).filter(external_id=decision_id), f"decision {decision_id!r}"), clock.now()
    )


def in_state(state: str, now: datetime) -> Q:
    return any_of(_ways_to_be_in(state, now))


def _ways_to_be_in(state: str, now: datetime) -> list[Q]:
    if state == State.EXPIRED:
        return [Q(state=state), Q(due_at__lte=now)]
    return [Q(state=state, due_at__gt=now) if state in (State.AWAITING_APPROVAL, State.AUTHORIZED) else Q(state=state)]


def find_decisions(access: Access, **filters: Any) -> QuerySet[Decision]:
    return matching(access.workspace_id, _criteria(access, **filters))


def _criteria(
    access: Access,
    *,
    state: str = "",
    result: str = "",
    action: str = "",
    search: str = "",
    unresolved: bool = False,
    unauthorized: bool = False,
    exceeded: bool = False,
) -> list[Criterion]:
    exact = {"result": result, "action": action, "unresolved": unresolved, "unauthorized": unauthorized}
    criteria = [[Q(**{name: value})] for name, value in exact.items() if value]
    if exceeded:
        criteria.append([EXCEEDED])
    if state:
        criteria.append(_ways_to_be_in(state, clock.now()))
    if search:
        criteria.append([Q(external_id=search), Q(action=search)])
    return list(filter(None, [*criteria, _readable(access)]))


def log(
    access: Access,
    *,
    policy: str = "",
    verdict: str = "",
    attribute: str = "",
    since: date | datetime | None = None,
    until: date | datetime | None = None,
    **filters: Any,
) -> QuerySet[Any]:
    """Rows to page through by id, for `decisions_in`. `verdict` is that of the given `policy`."""
    criteria = _criteria(access, **filters)
    ids, narrowed = searching.during(access.workspace_id, *time_span(access, since, until))
    if attribute:
        narrowed &= searching.with_attribute(attribute)
    if not policy:
        if verdict:
            raise Invalid("Give the policy whose verdict this is.", attr="verdict")
        return matching(access.workspace_id, criteria, ids=ids).filter(narrowed)
    found = Policy.objects.filter(workspace_id=access.workspace_id, slug=policy).order_by("pk").last()
    verdicts = PolicyVerdict.objects.filter(policy_id=found.pk if found else 0)
    if verdict:
        verdicts = verdicts.filter(Q() if verdict == Result.ALLOW else NOT_ALLOWING, verdict=verdict)
    if criteria or narrowed:
        return matching(access.workspace_id, criteria, verdicts, ids).filter(narrowed)
    return verdicts.prefetch_related("decision")


def decisions_in(rows: Sequence[Decision | PolicyVerdict]) -> list[Decision]:
    now = clock.now()
    return [lifecycle.as_it_stands(row if isinstance(row, Decision) else row.decision, now) for row in rows]


def count_to_answer(access: Access) -> int:
    if not access.has(Permission.DECISION_APPROVE):
        return 0
    return find_decisions(access, state=State.AWAITING_APPROVAL).count()


class Amount(NamedTuple):
    counter: rules.CompiledCounter
    share: rules.Share


def amounts_of(workspace_id: int, decisions: Sequence[Decision]) -> dict[int, list[Amount]]:
    """Each decision's part in the counters that have not been restarted since."""
    live = published_at(peek(workspace_id)).counters
    return {
        decision.pk: [Amount(live[share.counter_id], share) for share in decision.shares if share.counter_id in live]
        for decision in decisions
    }


def attributes_of(decision: Decision) -> str:
    return decision.attributes or LargeAttributes.objects.get(pk=decision.pk).text


def groups_of(policy: Policy, counter: str, search: str = "") -> QuerySet[RollingTotal]:
    if counter not in policy.counter_ids:
        raise NotFound(f"The published policy has no counter {counter!r}.")
    groups = RollingTotal.objects.filter(counter_id=policy.counter_ids[counter])
    return groups.filter(group_json__icontains=msgspec.json.encode(search).decode()[1:-1]) if search else groups


def share_of(total: RollingTotal) -> rules.Share:
    """One of nothing, with which to ask where the group stands."""
    return rules.Share(total.counter_id, msgspec.json.decode(total.group_json), 0)


def standings(workspace_id: int, shares: Sequence[rules.Share]) -> list[rules.Values | None]:
    """Read as the engine reads them. None for a counter that has been restarted or removed."""
    with snapshot():
        lock = peek(workspace_id)
        published, counters = published_at(lock), Counters(lock)
        # They have expired, whether or not that has been written yet.
        for share in (share for decision in overdue(lock) for share in decision.shares):
            if share.held and published.is_in_force(share):
                counters.hold(published.counter_of(share), -share.amount)
        wanted = [published.counter_of(share) if published.is_in_force(share) else None for share in shares]
        counters.load(filter(None, wanted))
        return [rules.Values.of(counters.settled(each), counters.held(each)) if each else None for each in wanted]


def live_values(workspace_id: int, totals: Sequence[RollingTotal]) -> list[GroupAnswer]:
    shares = list(map(share_of, totals))
    return [
        GroupAnswer(share.group, values.settled, values.held, values.current, total.changed_at)
        for total, share, values in zip(totals, shares, standings(workspace_id, shares), strict=True)
        if values
    ]


def try_out(slug: str, definition: Definition, trial: bodies.Trial) -> DecisionAnswer:
    """What the definition would answer if its counters stood as the tester says. It reads and records nothing."""
    names = [counter.name for counter in definition.counters]
    for name in trial.counters:
        if name not in names:
            raise Invalid("The draft has no such counter.", attr=f"counters.{name[:100]}")
    supplied = [trial.counters.get(name, bodies.SuppliedValues()) for name in names]

    def standing(share: rules.Share) -> tuple[int, int]:
        return supplied[share.counter_id].settled, supplied[share.counter_id].held

    policy = rules.CompiledPolicy(0, slug, None, definition, {name: index for index, name in enumerate(names)})
    cases = rules.cases_for([policy], trial.action, trial.given)
    rulings = [rules.rule_on(case, trial.action, trial.given, standing) for case in cases]
    result = rules.result_of(rulings)
    state = lifecycle.first_state(result, managed=False)
    return DecisionAnswer(
        id=None,
        action=trial.action,
        attributes=msgspec.Raw(trial.given.text),
        result=Result(result),
        directive=directive_for(state),
        message=messages.explain(result, rulings),
        state=state,
        policies={ruling.case.policy.slug: ruling.verdict for ruling in rulings},
        created_at=clock.now(),
    )
