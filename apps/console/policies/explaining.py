"""What the pages say of a decision: what was asked, why it was answered so, and what followed."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from django.utils.text import Truncator

from apps.policies import selectors
from apps.policies.attributes import Attributes, Path
from apps.policies.conditions.condition import condition
from apps.policies.definitions import Definition
from apps.policies.models import Decision, Outcome, PolicyVersion, ResolvedHold
from apps.policies.reports import EarlierOutcome
from apps.policies.rules import Verdict, path_of
from apps.workspaces.access import Access

_ATTRIBUTES_SHOWN = 8
_LONGEST_SHOWN = 160


class Summary(NamedTuple):
    attributes: list[tuple[str, str]]
    is_whole: bool


def summary(decision: Decision) -> Summary:
    """A few attributes. Those that its policies looked at come first, so that no caller can crowd them out."""
    attributes = Attributes(selectors.attributes_of(decision).encode())
    read = [path for each in selectors.versions_behind([decision]).values() for path in _paths_read(each.definition)]
    found = dict.fromkeys(path for path in read if path and attributes.text_at(path))
    rest = [(name,) for name in attributes.names() if (name,) not in found]
    paths = [*found, *rest]
    texts = [(".".join(path), _text(attributes.text_at(path))) for path in paths[: max(len(found), _ATTRIBUTES_SHOWN)]]
    shown = [(_shortened(name), _shortened(text)) for name, text in texts]
    return Summary(shown, len(shown) == len(paths) and shown == texts)


def _paths_read(policy: Definition) -> list[Path]:
    counted = [path_of(name) for each in policy.counters for name in (*each.group_by, each.field) if name]
    sources = [*(rule.when for rule in policy.rules), *(each.filter for each in policy.counters if each.filter)]
    return [*counted, *(path for source in sources for path in condition(source).attribute_paths)]


def _text(raw: bytes | None) -> str:
    raw = raw or b"null"
    return msgspec.json.decode(raw, type=str) if raw.startswith(b'"') else raw.decode()


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else Truncator(text[: 2 * _LONGEST_SHOWN]).chars(_LONGEST_SHOWN)


class ExplainedVerdict(NamedTuple):
    slug: str
    verdict: Verdict
    # Only for those who may read policies.
    version: PolicyVersion | None
    condition: str | None


def verdicts(access: Access, decisions: Sequence[Decision]) -> dict[int, list[ExplainedVerdict]]:
    versions = selectors.versions_behind(decisions) if selectors.may_read_policies(access) else {}

    def explained(decision: Decision, slug: str, verdict: Verdict) -> ExplainedVerdict:
        version = versions.get((decision.pk, slug))
        rules = version.definition.rules if version else []
        return ExplainedVerdict(slug, verdict, version, next((r.when for r in rules if r.name == verdict.rule), None))

    return {each.pk: [explained(each, *item) for item in each.verdicts.items()] for each in decisions}


class Step(NamedTuple):
    at: datetime
    text: str
    detail: str = ""


def timeline(decision: Decision, resolution: ResolvedHold | None) -> list[Step]:
    steps = [Step(decision.created_at, f"Asked for by {decision.requested_by}")]
    if decision.answered_at:
        answer = "Approved" if decision.approved else "Rejected"
        steps.append(Step(decision.answered_at, f"{answer} by {decision.answered_by}", decision.note))
    if decision.claimed_at:
        steps.append(Step(decision.claimed_at, "Claimed"))
    outcomes = decision.earlier_outcomes
    if decision.reported_at:
        outcomes.append(EarlierOutcome(decision.outcome, decision.reported_at))
    if resolution and resolution.outcome not in [each.outcome for each in outcomes]:
        outcomes.insert(0, EarlierOutcome(resolution.outcome, outcomes[-1].at))  # earlier releases kept only the last
    for each in outcomes:
        if resolution and resolution.outcome == each.outcome:
            steps.append(Step(each.at, f"Resolved as {each.outcome} by {resolution.resolved_by}", resolution.reason))
        else:
            excesses = decision.excesses if each.outcome == Outcome.SUCCESS else []
            steps.append(Step(each.at, f"Reported as {each.outcome}", "; ".join(map(str, excesses))))
    return sorted(steps, key=lambda step: step.at)
