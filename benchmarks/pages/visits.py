"""Finds every page in the URL conf, and each one's filters and deepest page in its HTML, and times them."""

import re
import time
from collections.abc import Iterator
from html import unescape
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin
from django.db import connection
from django.test import Client
from django.urls import get_resolver, reverse

from apps.workspaces.locks import first_id
from benchmarks.pages.history import DAYS, MODELS, TOKEN_COST, USUAL_TOKENS
from benchmarks.pages.measuring import Visit
from benchmarks.pages.seed import Arguments, Seeded
from benchmarks.pages.size import Size

_MOST_CHOICES = 7  # of a longer list, the first and the last are tried
_WORTH_CONFIRMING_MS = 75
_TYPED = {"search": "nothing-like-it", "date": "2020-01-01", "checkbox": "on"}
_FILTERS_TOGETHER = {
    "run_history": ["project=team-0&reason=withdrawn", "workflow=team-0/review&status=cancelled"],
    "usage": ["days=90&by=workflow", "days=90&project=team-0&by=step", "days=90&model=model-1&by=workflow"],
    "policy_decisions": ["state=settled&verdict=block"],
    "export_exceptions": ["days=90"],
}


class Visitor:
    """Its visits are keyed by words that are the same on an installation of any size."""

    def __init__(self, role: str, seeded: Seeded, only: str) -> None:
        self.role, self._only = role, re.compile(only)
        self.visits: dict[str, Visit] = {}
        self._client = Client(SERVER_NAME="localhost")
        self._client.force_login(seeded.people[role])

    def open(self, label: str, path: str, *, is_warm: bool = False) -> str:
        """Returns the HTML. A page is opened twice if it is new or proves slow, and the better time counts."""
        if not self._only.search(path):
            return ""
        visit, html = self._get(path)
        if html and (not is_warm or visit.milliseconds > _WORTH_CONFIRMING_MS):
            again = self._get(path)[0]
            visit = again._replace(milliseconds=min(visit.milliseconds, again.milliseconds))
        if html:
            self.visits[f"{self.role}: {label}"] = visit
        return html

    def _get(self, path: str) -> tuple[Visit, str]:
        statements = []

        def count(execute: Any, sql: str, *arguments: Any) -> Any:
            statements.append(sql)
            return execute(sql, *arguments)

        started = time.perf_counter()
        with connection.execute_wrapper(count):
            response = self._client.get(path)
            body = response.getvalue()
        visit = Visit(path, (time.perf_counter() - started) * 1000, len(statements))
        return visit, body.decode() if response.status_code == 200 else ""

    def explore(self, name: str, path: str) -> str:
        html = self.open(name, path)
        together = ((query, query) for query in _FILTERS_TOGETHER.get(name, ()))
        for label, query in (*_filters(html), *_admin_filters(html), *_deepest(html), *together):
            self.open(f"{name}?{label}", f"{path}?{query}", is_warm=True)
        return html


def visit_everything(seeded: Seeded, size: Size, only: str = "") -> dict[str, Visit]:
    admin_of_it, lead, operator = visitors = [Visitor(role, seeded, only) for role in ("admin", "lead", "operator")]
    for name, path in _pages(seeded.arguments):
        admin_of_it.explore(name, path)
        lead.open(name, path, is_warm=True)
    for label, query in _replays(size):
        admin_of_it.open(f"replay of {label}", f"{reverse('foresight', args=['big'])}?{query}")
    operator.open("admin", reverse("admin:index"))
    for model in admin.site._registry:
        name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        path = reverse(f"{name}_changelist")
        lead.open(name, path, is_warm=True)
        if row := re.search(rf'href="{path}([^/"]+)/change/', operator.explore(name, path)):
            for view in ("change", "history", "permissions"):
                operator.open(f"{name}_{view}", f"{path}{row[1]}/{view}/")
        operator.open(f"{name}_add", f"{path}add/")
    return {label: visit for visitor in visitors for label, visit in visitor.visits.items()}


def _pages(arguments: Arguments) -> Iterator[tuple[str, str]]:
    """A page in a workspace with a new kind of argument fails this, until the seed makes such a thing."""
    routes: Any = get_resolver().reverse_dict
    for name, ([(pattern, wanted), *_], *_) in routes.items():
        if isinstance(name, str) and not pattern.startswith("api/") and ("workspace" in wanted or not wanted):
            yield name, reverse(name, kwargs={each: arguments.get((name, each)) or arguments[each] for each in wanted})


def _some(name: str, choices: list[str]) -> Iterator[tuple[str, str]]:
    are_few = len(choices) <= _MOST_CHOICES and not re.search("project|workflow|workspace", name)
    chosen = {each: each for each in choices} if are_few else {"first": choices[0], "last": choices[-1]}
    return ((f"{name}={label}", urlencode({name: value})) for label, value in chosen.items())


def _filters(html: str) -> Iterator[tuple[str, str]]:
    for form in re.findall(r'<form class="filters".*?</form>', html, re.DOTALL):
        for name, options in re.findall(r'<select name="(\w+)"(.*?)</select>', form, re.DOTALL):
            choices = [unescape(each) for each in re.findall(r'value="([^"]+)"', options)]
            yield from _some(name, choices[:3] if name == "days" else choices) if choices else ()
        for kind, name in re.findall(rf'<input type="({"|".join(_TYPED)})" name="(\w+)"', form):
            yield name, f"{name}={_TYPED[kind]}"


def _admin_filters(html: str) -> Iterator[tuple[str, str]]:
    choices: dict[str, list[str]] = {}
    for name, value in dict.fromkeys(re.findall(r'href="\?(\w\w+)=([^&"]+)"', html)):
        choices.setdefault(name, []).append(value)
    for name, values in choices.items():
        yield from _some(name, values)
    if 'name="q"' in html:
        yield "q", f"q={_TYPED['search']}"


def _deepest(html: str) -> Iterator[tuple[str, str]]:
    """The last of numbered pages, and the middle of those that go by ids."""
    for name, value in re.findall(r'\?(\w+)=(\d+)" rel="next"', html):
        yield name, f"{name}={int(value) - int(value) % first_id(1) // 2 if name == 'before' else 10**6}"
    if numbers := [int(each) for each in re.findall(r'href="\?p=(\d+)"', html)]:
        yield "p", f"p={max(numbers)}"


def _replays(size: Size) -> Iterator[tuple[str, str]]:
    """Each of them fills in every window, which is the most work that a replay can have."""
    daily = int(size.runs * size.reports_in_a_run / DAYS * USUAL_TOKENS * 0.7)
    for kind, scope, subject, period, maximum in (
        ("tokens", "workspace", "", "day", daily),
        ("cost", "workspace", "", "month", daily * 28 * TOKEN_COST // 10**9),
        ("tokens", "project", "team-0", "day", daily // 4),
        ("executions", "workflow", "team-0/review", "day", size.runs // DAYS // 6),
        ("tokens", "model", "model-1", "day", daily // MODELS),
        ("tokens", "workspace", "", "run", 9500 * size.reports_in_a_run),
    ):
        typed = {"row": "a", "kind": kind, "scope": scope, "subject": subject, "period": period, "a-maximum": maximum}
        yield f"{kind} of a {scope} per {period}", urlencode(typed)
