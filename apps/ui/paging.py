"""Lists, a page at a time. `ui/pager.html` shows the links, which keep the filters in the URL."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.core.paginator import Paginator
from django.db.models import Model, QuerySet
from django.http import HttpRequest

T = TypeVar("T")
M = TypeVar("M", bound=Model)

PAGE_SIZE = 50


@dataclass
class Page(Generic[T]):
    items: list[T]
    previous_url: str | None
    next_url: str | None
    summary: str = ""


def numbered(
    request: HttpRequest, items: "Sequence[T] | QuerySet[Any]", size: int = PAGE_SIZE, parameter: str = "page"
) -> Page[T]:
    """For configuration, which is small enough to count."""
    page = Paginator(items, size).get_page(request.GET.get(parameter))
    return Page(
        list(page),
        _link(request, {parameter: page.number - 1}) if page.has_previous() else None,
        _link(request, {parameter: page.number + 1}) if page.has_next() else None,
        f"{page.start_index():,} to {page.end_index():,} of {page.paginator.count:,}",
    )


def newest_first(request: HttpRequest, rows: QuerySet[M], size: int = PAGE_SIZE) -> Page[M]:
    """For history. A page starts at a row's id, so it costs the same however long the history is."""
    before, after = _row_id(request, "before"), _row_id(request, "after")
    if after is not None:
        newer = list(rows.filter(pk__gt=after).order_by("pk")[: size + 1])
        if len(newer) > size:
            return _between(request, newer[:size][::-1], has_newer=True, has_older=True)
        before = None
    found = list((rows if before is None else rows.filter(pk__lt=before)).order_by("-pk")[: size + 1])
    return _between(request, found[:size], has_newer=before is not None, has_older=len(found) > size)


def _between(request: HttpRequest, rows: list[M], *, has_newer: bool, has_older: bool) -> Page[M]:
    return Page(
        rows,
        _link(request, {"before": None, "after": rows[0].pk if rows else None}) if has_newer else None,
        _link(request, {"before": rows[-1].pk, "after": None}) if has_older else None,
    )


def _row_id(request: HttpRequest, parameter: str) -> int | None:
    text = request.GET.get(parameter, "")
    return int(text) if text.isdecimal() and len(text) <= 19 and int(text) < 2**63 else None


def _link(request: HttpRequest, changes: dict[str, int | None]) -> str:
    query = request.GET.copy()
    for name, value in changes.items():
        query.setlist(name, [] if value is None else [str(value)])
    return f"{request.path}?{query.urlencode()}"
