import msgspec
from django import template
from django.utils.html import format_html

from apps.console.policies import wording
from apps.console.policies.comparisons import comparison_in
from apps.policies import messages
from apps.policies.enforcement.context import LARGEST_INLINE_ATTRIBUTES
from apps.policies.models import Result

register = template.Library()
register.filter("counter_in_words", wording.counter_in_words)
register.filter("group_in_words", messages.group)


@register.filter
def as_result(effect: str) -> Result:
    return Result(effect)


@register.filter
def condition_in_words(source: str) -> str:
    comparison = comparison_in(source)
    return comparison.in_words() if comparison else format_html("<code>{}</code>", source)


@register.filter
def indented(text: str) -> str:
    """Large attributes stay as they are: indenting what is nested deep would multiply its size."""
    return text if len(text) > LARGEST_INLINE_ATTRIBUTES else msgspec.json.format(text)
