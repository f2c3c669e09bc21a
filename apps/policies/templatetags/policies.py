import msgspec
from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from apps.policies import messages
from apps.policies.engine.book import LARGEST_INLINE_ATTRIBUTES
from apps.policies.models import Result, State
from apps.policies.pages import wording
from apps.policies.pages.comparisons import comparison_in
from apps.ui.components import badge

register = template.Library()
register.filter("counter_in_words", wording.counter_in_words)
register.filter("group_in_words", messages.group)

_RESULT_TONES: dict[str, str] = {Result.ALLOW: "good", Result.REQUIRE_APPROVAL: "warn", Result.BLOCK: "bad"}
_STATE_LOOKS: dict[str, tuple[str, str]] = {
    State.BLOCKED: ("bad", "blocked"),
    State.AWAITING_APPROVAL: ("warn", "clock"),
    State.REJECTED: ("bad", "failed"),
    State.PENDING: ("info", "clock"),
    State.AUTHORIZED: ("info", "key"),
    State.EXPIRED: ("neutral", "clock"),
    State.EXECUTING: ("info", "play"),
    State.UNCERTAIN: ("warn", "warning"),
    State.SETTLED: ("good", "ok"),
    State.RELEASED: ("neutral", "off"),
}


@register.simple_tag
def result_badge(result: str) -> SafeString:
    return badge(Result(result).label, _RESULT_TONES[result])


@register.simple_tag
def state_badge(state: str) -> SafeString:
    return badge(State(state).label, *_STATE_LOOKS[state])


@register.filter
def condition_in_words(source: str) -> str:
    comparison = comparison_in(source)
    return comparison.in_words() if comparison else format_html("<code>{}</code>", source)


@register.filter
def indented(text: str) -> str:
    """Large attributes stay as they are: indenting what is nested deep would multiply its size."""
    return text if len(text) > LARGEST_INLINE_ATTRIBUTES else msgspec.json.format(text)
