"""The editor as a whole. Its state is the posted form, so nothing typed is lost when a row is added or moved."""

import re
from collections.abc import Mapping
from itertools import count
from typing import Any

import msgspec
from django import forms
from django.http import QueryDict

from apps.console.policies.forms import CounterForm, PolicyForm, RuleForm, TrialForm
from apps.console.policies.wording import sample_request
from apps.core.errors import Invalid, Refusal
from apps.policies import definitions
from apps.policies.definitions import MOST_COUNTERS, MOST_RULES, Definition
from apps.policies.lint import warnings_for
from apps.ui.confirming import digest
from apps.ui.forms import show_refusal

_MOST_ROWS = {"counters": MOST_COUNTERS, "rules": MOST_RULES}
_NEW_ROWS: dict[str, dict[str, Any]] = {
    "counters": {"measure": "count", "window": 24, "window_unit": "hour", "operator": "=="},
    "rules": {"effect": "block", "operator": ">"},
}


def digest_of(definition: Definition) -> str:
    return digest(msgspec.json.encode(definition))


def data_for(definition: Definition, revision: int) -> QueryDict:
    data = QueryDict(mutable=True)
    data.update({**PolicyForm.values_for(definition), "revision": str(revision), "opened_draft": digest_of(definition)})
    keys = {c.name: _add_row(data, "counters", CounterForm.values_for(c)) for c in definition.counters}
    for rule in definition.rules:
        _add_row(data, "rules", RuleForm.values_for(rule, keys))
    data["trial-action"], data["trial-attributes"] = sample_request(definition)
    return data


def _rows(data: QueryDict, section: str) -> list[str]:
    keys = [key for key in data.getlist(section) if re.fullmatch(rf"{section[0]}[0-9]{{1,4}}", key)]
    return list(dict.fromkeys(keys))[: _MOST_ROWS[section]]


def _add_row(data: QueryDict, section: str, values: Mapping[str, Any]) -> str:
    # Not the key of a counter that was removed, for which a rule may still ask.
    taken = {*data.getlist(section), *(str(data[name]).partition(".")[0] for name in data if name.endswith("-subject"))}
    key = next(key for number in count(1) if (key := f"{section[0]}{number}") not in taken)
    data.appendlist(section, key)
    data.update({f"{key}-{name}": str(value) for name, value in values.items()})
    return key


def rearrange(data: QueryDict, command: str) -> str | None:
    """Carries out a button such as "add rules" or "up r2". Returns the row that it added, if any."""
    verb, _, target = command.partition(" ")
    if verb == "add" and target in _NEW_ROWS:
        return _add_row(data, target, _NEW_ROWS[target])
    for section in _MOST_ROWS:
        if target in (keys := _rows(data, section)):
            place = keys.index(target)
            keys.remove(target)
            if verb != "remove":
                keys.insert(max(place + {"up": -1, "down": 1}.get(verb, 0), 0), target)
            data.setlist(section, keys)
    return None


class Editor:
    def __init__(self, data: QueryDict, *, is_new: bool) -> None:
        names = {key: str(data.get(f"{key}-name", "")).strip() for key in _rows(data, "counters")}
        self.policy = PolicyForm(data)
        if not is_new:
            del self.policy.fields["slug"]
        self.counters = [CounterForm(data, key, None) for key in names]
        self.rules = [RuleForm(data, key, names) for key in _rows(data, "rules")]
        self.trial = TrialForm(data, names)
        self.can_add_counter = len(self.counters) < MOST_COUNTERS
        self.can_add_rule = len(self.rules) < MOST_RULES
        self._definition, self._problems = self._read()
        for warning in warnings_for(self._definition) if self._definition else ():
            if warning.attr.startswith("rules."):
                self.rules[int(warning.attr.split(".")[1])].warning = warning.detail

    @property
    def rows(self) -> list[CounterForm | RuleForm]:
        return [*self.counters, *self.rules]

    @property
    def has_mistakes(self) -> bool:
        return any(form.errors for form in (self.policy, *self.rows))

    def _read(self) -> tuple[Definition | None, list[Invalid]]:
        if self.has_mistakes:
            return None, []
        rows = {"counters": [form.document() for form in self.counters], "rules": [f.document() for f in self.rules]}
        try:
            definition = definitions.tidied(definitions.definition_from(self.policy.document() | rows))
        except Invalid as problem:
            return None, [problem]
        problems = definitions.problems_in(definition)
        return None if problems else definition, problems

    def definition(self) -> Definition | None:
        """None if there are mistakes, each of which is then at its field."""
        for problem in self._problems:
            self.show(problem)
        return self._definition

    def show(self, refusal: Refusal) -> None:
        form: forms.Form = self.policy
        place = (refusal.attr or "").split(".")
        if place[0] in _MOST_ROWS and len(place) > 2:
            form, place = getattr(self, place[0])[int(place[1])], place[2:]
        show_refusal(form, Invalid(refusal.detail, attr=place[0]))

    def forgive_blanks(self) -> None:
        """Until someone saves or tests, a field that they have not reached yet is no mistake."""
        for form in (self.policy, *self.rows):
            for name, errors in list(form.errors.as_data().items()):
                if errors[0].code == "required":
                    del form.errors[name]

    def ignore_trial(self) -> None:
        self.trial.errors.clear()

    def trial_json(self) -> bytes | None:
        return msgspec.json.encode(self.trial.document()) if self.trial.is_valid() else None
