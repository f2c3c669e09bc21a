"""The shared components. Every template has them, without {% load %}."""

from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from django import template
from django.contrib.humanize.templatetags.humanize import ordinal
from django.db.models import Choices
from django.forms import BoundField
from django.template import Context
from django.urls import reverse
from django.utils import dateformat, timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from apps.core import clock
from apps.ui.dollars import dollars
from apps.ui.icons import ICONS
from apps.ui.statuses import look_of
from apps.ui.tables import table

register = template.Library()
register.filter(ordinal)
register.tag(table)
register.tag(dollars)

_TONE_ICONS = {"good": "ok", "warn": "warning", "bad": "blocked", "info": "info", "neutral": "off"}
_MESSAGE_TONES = {"success": "good", "warning": "warn", "error": "bad"}


@register.simple_tag(takes_context=True)
def page_url(context: Context, name: str, *arguments: Any) -> str:
    """Like {% url %}, in the current workspace."""
    return reverse(name, args=[context["workspace"].slug, *arguments])


@register.simple_tag
def live(element_id: str, seconds: int = 2) -> SafeString:
    """Put inside an element's tag, to keep the element up to date by reading the page again."""
    return format_html('id="{}" data-live="{}"', element_id, seconds)


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="{}"/></svg>', ICONS[name])


@register.simple_tag
def badge(label: str, tone: str = "neutral", icon_name: str = "") -> SafeString:
    """A status in words and a shape, so that colour is never the only sign."""
    return format_html('<span class="badge {}">{}{}</span>', tone, icon(icon_name or _TONE_ICONS[tone]), label)


@register.simple_tag
def status(label: Any) -> SafeString:
    """The badge of a status, given its label or a member of its choices."""
    label = str(getattr(label, "label", label))
    return badge(label, *look_of(label))


@register.filter
def tone(choice: Choices) -> str:
    return look_of(choice.label)[0]


@register.simple_tag(takes_context=True)
def action(
    context: Context, label: str, name: str, *arguments: Any, style: str = "", of: Any = "", back: bool = False
) -> SafeString:
    """A button that opens a page in the dialog. `of` tells screen readers which row; `back` returns here afterwards."""
    url = page_url(context, name, *arguments)
    if back:
        url += "?" + urlencode({"next": context["request"].get_full_path()})
    named = format_html(' aria-label="{} {}"', label, of) if of else ""
    return format_html('<a class="button {}" href="{}"{} data-dialog>{}</a>', style, url, named, label)


@register.simple_tag(takes_context=True)
def add_action(context: Context, label: str, name: str, *arguments: Any) -> SafeString:
    """The main button of a list."""
    return action(context, format_html("{}{}", icon("plus"), label), name, *arguments, style="primary")


@register.simple_block_tag
def card(content: str, heading: str, note: str = "") -> SafeString:
    aside = format_html('<p class="muted">{}</p>', note) if note else ""
    html = '<section class="card"><div class="card-head"><h2>{}</h2>{}</div>{}</section>'
    return format_html(html, heading, aside, content)


@register.simple_tag
def bar(used: float | None, maximum: float, reserved: float | None = 0, tone: str = "") -> SafeString:
    """How much of a maximum is used, with what is reserved hatched. Write the figures beside it."""
    filled = min((used or 0) / maximum, 1) if maximum else 1
    held = min((reserved or 0) / maximum, 1 - filled) if maximum else 0
    return format_html(
        '<svg class="bar {0}" aria-hidden="true"><rect class="filled" width="{1}%" height="100%"/>'
        '<rect class="reserved" x="{1}%" width="{2}%" height="100%"/></svg>',
        tone,
        f"{filled * 100:.1f}",
        f"{held * 100:.1f}",
    )


@register.inclusion_tag("ui/field.html")
def field(bound_field: BoundField) -> dict[str, Any]:
    return {"field": bound_field}


@register.inclusion_tag("ui/copy.html")
def copyable(text: str, label: str) -> dict[str, Any]:
    return {"text": text, "label": label}


@register.simple_block_tag
def empty_state(content: str, heading: str, icon_name: str = "info") -> SafeString:
    """What a list shows when it has nothing. The content says what to do next."""
    return format_html('<div class="empty">{}<h2>{}</h2>{}</div>', icon(icon_name), heading, content)


@register.simple_block_tag
def notice(content: str, tone: str = "info") -> SafeString:
    tone = _MESSAGE_TONES.get(tone, tone)
    return format_html('<div class="notice {}">{}<div>{}</div></div>', tone, icon(_TONE_ICONS[tone]), content)


@register.filter
def number(value: Any) -> str:
    return "" if value in (None, "") else f"{value:,}"


@register.filter
def when(moment: datetime | None, precision: str = "minutes") -> str:
    """In the workspace's timezone. The precision is "day", "minutes" or "seconds"."""
    if not moment:
        return ""
    local = timezone.localtime(moment)
    day = "M j" if local.year == timezone.localtime(clock.now()).year else "M j, Y"
    pattern = day + {"day": "", "minutes": ", H:i", "seconds": ", H:i:s"}[precision]
    exact = local.strftime("%Y-%m-%d %H:%M:%S %Z")
    text = dateformat.format(local, pattern)
    return format_html('<time datetime="{}" title="{}">{}</time>', local.isoformat(), exact, text)


@register.filter
def duration(span: timedelta | None) -> str:
    """Its two largest units, as in 3m 20s."""
    if not isinstance(span, timedelta):
        return ""
    seconds = max(int(span.total_seconds()), 0)
    for size, unit, part_size, part_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if seconds >= size:
            return f"{seconds // size}{unit} {seconds % size // part_size}{part_unit}"
    return f"{seconds}s"
