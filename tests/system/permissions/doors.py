"""A row of the table for each way in. It sends its request as a given holder, and reads the answer."""

from dataclasses import dataclass, field
from typing import Any

from django.apps import apps
from django.urls import resolve, reverse

from tests.console.forms import forms_in
from tests.console.world import address, all_routes, text_of
from tests.system.permissions.rules import THE_OPERATOR, Rule


@dataclass(frozen=True)
class Row:
    method: str
    target: str
    rule: Rule
    values: Any = None
    # For an answer that everyone gets, the part of it that the rule is about.
    shows: str = ""
    # Whether an allowed request leaves everything as it was.
    only_reads: bool = False

    def __str__(self):
        return " ".join(filter(None, [self.method, self.target, self.shows]))

    @property
    def writes(self):
        return self.method != "GET" and not self.only_reads

    def is_served(self, world, response):
        return response.status_code < 300 and world.filled(self.shows) in text_of(response)

    def is_refused(self, world, response):
        if self.shows and response.status_code == 200:
            return not self.is_served(world, response)
        return response.status_code in (401, 403, 404)


class Endpoint(Row):
    def route(self, world):
        return resolve("/api/v1" + world.filled(self.target).partition("?")[0]).route

    def prepare(self, world):
        path, body = world.filled(self.target), world.filled(self.values)
        return lambda holder: world.keys[holder].request(self.method, path, body)


class BatchCommand(Endpoint):
    def prepare(self, world):
        send = Endpoint("POST", "/batch", self.rule, {"commands": [self.values]}).prepare(world)

        def with_the_commands_status(holder):
            if (response := send(holder)).status_code == 200:
                response.status_code = response.json()["results"][0]["status"]
            return response

        return with_the_commands_status

    def __str__(self):
        return f"batch {self.values['op']}"


@dataclass(frozen=True)
class Page(Row):
    """`target` is a URL's name. A POST sends the page's own form, with `values` typed into it."""

    arguments: dict = field(default_factory=dict)
    query: str = ""

    def __str__(self):
        return " ".join([super().__str__(), *map(str, self.arguments.values())])

    def url(self, world):
        (wanted,) = {arguments for _, name, arguments, _ in all_routes() if name == self.target}
        chosen = {(self.target, name): value for name, value in world.filled(self.arguments).items()}
        return address(self.target, wanted, world.names | chosen)

    def route(self, world):
        return resolve(self.url(world)).view_name

    def prepare(self, world):
        url = self.url(world) + world.filled(self.query)
        if self.method == "GET":
            return lambda holder: world.browsers[holder].get(url)
        forms = forms_in(world.browsers[THE_OPERATOR].get(url)) if self.rule.allowed() else []
        own = next((values for action, values in forms if not action or url.startswith(action.partition("?")[0])), {})
        values = own | world.filled(self.values or {})
        return lambda holder: world.browsers[holder].post(url, values)

    def is_served(self, world, response):
        return not sent_to_sign_in(response) and (response.status_code == 302 or super().is_served(world, response))

    def is_refused(self, world, response):
        # A form may instead not offer the choice, or come back with the reason. The test sees that it did nothing.
        declined = self.writes and response.status_code in (200, 302, 400)
        return declined or sent_to_sign_in(response) or super().is_refused(world, response)


@dataclass(frozen=True)
class AdminView(Page):
    """`target` is a model's label, and `which` finds the row that the request is about."""

    view: str = "changelist"
    which: dict = field(default_factory=dict)

    def __str__(self):
        return " ".join([self.method, "admin", self.target, self.view, (self.values or {}).get("action", "")]).strip()

    def row(self, world):
        rows = apps.get_model(self.target)._default_manager.filter(**world.filled(self.which))
        return rows.earliest("pk")

    def url(self, world):
        about = [] if self.view in ("changelist", "add") else [self.row(world).pk]
        name = f"admin:{self.target.lower().replace('.', '_')}_{self.view}"
        return reverse(name, args=[*about, *world.filled(self.arguments).values()])

    def prepare(self, world):
        if "action" in (self.values or {}):
            values = self.values | {"_selected_action": self.row(world).pk, "post": "yes"}
            return lambda holder: world.browsers[holder].post(self.url(world), values)
        return super().prepare(world)

    def _lists_the_row(self, world, response):
        return response.context_data["cl"].queryset.filter(pk=self.row(world).pk).exists()

    def _is_list(self, response):
        return (self.method, self.view, response.status_code) == ("GET", "changelist", 200)

    def is_served(self, world, response):
        return self._lists_the_row(world, response) if self._is_list(response) else super().is_served(world, response)

    def is_refused(self, world, response):
        if self._is_list(response):
            return not self._lists_the_row(world, response)
        return super().is_refused(world, response)


def sent_to_sign_in(response):
    return response.status_code == 302 and response.url.startswith(("/accounts/login/", "/admin/login/"))
