"""The parts of the editor. Each knows how to fill itself from a policy, and what it adds to one."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from django import forms
from django.core.exceptions import ValidationError

from apps.console.policies import comparisons
from apps.console.policies.comparisons import Comparison
from apps.core.errors import Refusal
from apps.core.validation import NAME_LENGTH, SLUG_LENGTH, validate_one_line, validate_slug
from apps.policies import messages
from apps.policies.attributes import Attributes
from apps.policies.definitions import LONGEST_WINDOW, Counter, Definition, Rule, condition_problem
from apps.policies.models import Result
from apps.ui.forms import AmountField

_PLAIN = {"autocomplete": "off", "spellcheck": "false", "autocapitalize": "off"}
_ITEM = re.compile(r'"((?:\\.|[^"\\])*)"|([^\s,]+)')


def line(label: str, placeholder: str = "", **options: Any) -> forms.CharField:
    widget = forms.TextInput({**_PLAIN, "placeholder": placeholder})
    return forms.CharField(label=label, widget=widget, validators=[validate_one_line], **options)


def items_of(text: str) -> list[str]:
    """Commas or spaces part them, except inside double quotes."""
    return [plain or re.sub(r"\\(.)", r"\1", quoted) for quoted, plain in _ITEM.findall(text)]


def listed(items: Iterable[str]) -> str:
    return ", ".join('"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", i)) if re.search(r'\s|^"', i) else i for i in items)


class PolicyForm(forms.Form):
    revision = forms.IntegerField(widget=forms.HiddenInput)
    opened_draft = forms.CharField(widget=forms.HiddenInput, required=False)  # its digest
    name = line("Name", max_length=NAME_LENGTH)
    slug = line("Slug", "From the name", max_length=SLUG_LENGTH, required=False, help_text="Names it in the API.")
    actions = line(
        "Actions",
        "refund.*, credit.issue",
        help_text='With commas or spaces between. * stands for any text. Put a name that has a space "in quotes".',
    )
    mode = forms.ChoiceField(
        label="Mode", choices=[("enforce", "Enforce"), ("monitor", "Monitor: only record the verdict")]
    )
    default = forms.ChoiceField(label="If no rule matches", choices=Result.choices)

    @staticmethod
    def values_for(definition: Definition) -> dict[str, Any]:
        values = {name: getattr(definition, name) for name in ("name", "mode", "default")}
        return {**values, "actions": listed(definition.actions)}

    def clean_slug(self) -> str:
        slug: str = self.cleaned_data["slug"]
        if slug:
            validate_slug(slug)
        return slug

    def document(self) -> dict[str, Any]:
        values = {name: self.cleaned_data[name] for name in ("name", "mode", "default")}
        return {**values, "actions": items_of(self.cleaned_data["actions"])}


class ConditionForm(forms.Form):
    """A condition picked from menus, or written as CEL. Its mistakes are all those of the field `source`."""

    subject = forms.ChoiceField(required=False)
    attribute = line("Attribute", "amount", required=False)
    operator = forms.ChoiceField(label="Comparison", choices=list(comparisons.IN_WORDS.items()), required=False)
    value = line("Value", required=False)
    source = forms.CharField(
        label="Condition in CEL", widget=forms.Textarea({**_PLAIN, "rows": 2, "class": "mono"}), required=False
    )

    def __init__(self, data: Any, prefix: str, counter_names: Mapping[str, str] | None) -> None:
        """`counter_names` is by each counter's prefix, so that a rule follows a counter that is renamed."""
        super().__init__(data, prefix=prefix)
        self.counter_names = counter_names
        self.condition = self.warning = ""
        of_counters = [
            (f"{key}.{value}", f"{name or 'Unnamed counter'}, {words}")
            for key, name in (counter_names or {}).items()
            for value, words in comparisons.VALUES_IN_WORDS.items()
        ]
        self.fields["subject"] = forms.CharField(
            label="Only count when" if counter_names is None else "If",
            required=False,
            widget=forms.Select(
                choices=[
                    ("", "Always" if counter_names is None else "Choose…"),
                    *([("Counters", of_counters)] if of_counters else []),
                    ("The request", [("attributes", "An attribute"), ("action", "The action")]),
                    ("Advanced", [("cel", "A condition in CEL")]),
                ]
            ),
        )
        for name in ("value", "source"):
            self.fields[name].widget.attrs["aria-describedby"] = f"{prefix}-feedback"

    @staticmethod
    def values_for_condition(source: str | None, counter_keys: Mapping[str, str]) -> dict[str, Any]:
        comparison = comparisons.comparison_in(source or "")
        if comparison is None:
            return {"subject": "cel" if source else "", "source": source or "", "operator": "=="}
        root, path = comparison.root, comparison.path
        return {
            "subject": f"{counter_keys[path[0]]}.{path[1]}" if root == "counters" else root,
            "attribute": ".".join(path) if root == "attributes" else "",
            "operator": comparison.operator,
            "value": comparison.typed_value,
        }

    def clean(self) -> None:
        try:
            self.condition = self._condition()
        except ValidationError as error:
            self.add_error("source", error)
            return
        names = None if self.counter_names is None else list(self.counter_names.values())
        if self.condition and (problem := condition_problem(self.condition, names)):
            self.add_error("source", problem)

    def _condition(self) -> str:
        subject = self.cleaned_data.get("subject", "")
        if subject == "cel":
            return self._given("source", "Write the condition.").replace("\r\n", "\n")
        if not subject and self.counter_names is None:
            return ""
        operator = self._given("operator", "Choose a comparison.")
        root, path = self._subject(subject, operator)
        text = self._given("value", "Enter the value to compare with.")
        try:
            value = comparisons.read_number(root, text) if comparisons.takes_a_number(root, operator) else text
        except ValueError as error:
            raise ValidationError(str(error)) from None
        return Comparison(root, path, operator, value).source()

    def _subject(self, subject: str, operator: str) -> tuple[str, tuple[str, ...]]:
        if subject == "attributes":
            return subject, tuple(self._given("attribute", "Name the attribute.").split("."))
        if subject == "action":
            if operator in comparisons.OF_NUMBERS:
                raise ValidationError("An action is text. Choose another comparison, such as “is”.")
            return subject, ()
        key, _, value = subject.partition(".")
        if not self.counter_names or key not in self.counter_names:
            raise ValidationError("Choose what to compare.", code="required")
        if operator in comparisons.OF_TEXT:
            raise ValidationError("A counter is a number. Choose another comparison, such as “is above”.")
        return "counters", (self.counter_names[key], value)

    def _given(self, name: str, otherwise: str) -> str:
        if name in self.errors:
            raise self.errors.pop(name).as_data()[0]
        if not self.cleaned_data.get(name):
            raise ValidationError(otherwise, code="required")
        return str(self.cleaned_data[name])


class CounterForm(ConditionForm):
    first_field = "name"
    refusal_fields = {"filter": "source", "window_seconds": "window"}

    name = line("Counter name", "refunded", max_length=64)
    measure = forms.ChoiceField(label="Measure", choices=[("count", "Count requests"), ("sum", "Add up an attribute")])
    field = line("Attribute to add up", "amount", required=False)
    unit = line("Unit", "Optional", max_length=40, required=False)
    group_by = line(
        "Separately for each",
        "Whole workspace",
        required=False,
        help_text="Such as customer.",
    )
    window = forms.IntegerField(label="Over the last", min_value=1)
    window_unit = forms.ChoiceField(label="Unit of time", choices=[(u, f"{u}s") for u in messages.UNITS_OF_TIME])
    actions = line("Actions to count", "All of the policy's", required=False)

    @classmethod
    def values_for(cls, counter: Counter) -> dict[str, Any]:
        window, window_unit = messages.in_largest_unit(counter.window_seconds)
        return {
            **{name: getattr(counter, name) or "" for name in ("name", "measure", "field", "unit")},
            **{name: listed(getattr(counter, name) or []) for name in ("group_by", "actions")},
            **cls.values_for_condition(counter.filter, {}),
            "window": window,
            "window_unit": window_unit,
        }

    def clean(self) -> None:
        super().clean()
        if {"window", "window_unit"} <= self.cleaned_data.keys() and self._seconds() > LONGEST_WINDOW:
            self.add_error("window", "At most 366 days.")

    def _seconds(self) -> int:
        return int(self.cleaned_data["window"] * messages.UNITS_OF_TIME[self.cleaned_data["window_unit"]])

    def document(self) -> dict[str, Any]:
        values = self.cleaned_data
        return {
            **{name: values[name] for name in ("name", "measure", "unit")},
            "field": values["field"] or None if values["measure"] == "sum" else None,
            "actions": items_of(values["actions"]) or None,
            "filter": self.condition,
            "group_by": items_of(values["group_by"]),
            "window_seconds": self._seconds(),
        }


class RuleForm(ConditionForm):
    first_field = "subject"
    refusal_fields = {"when": "source"}

    name = line("Rule name", "daily-cap", max_length=NAME_LENGTH)
    effect = forms.ChoiceField(label="Then", choices=Result.choices)

    @classmethod
    def values_for(cls, rule: Rule, counter_keys: Mapping[str, str]) -> dict[str, Any]:
        return {"name": rule.name, "effect": rule.effect, **cls.values_for_condition(rule.when, counter_keys)}

    def document(self) -> dict[str, Any]:
        return {"name": self.cleaned_data["name"], "when": self.condition, "effect": self.cleaned_data["effect"]}


class TrialForm(forms.Form):
    action = line("Action", max_length=NAME_LENGTH)
    attributes = forms.CharField(
        label="Attributes", widget=forms.Textarea({**_PLAIN, "rows": 6, "class": "mono"}), required=False
    )

    def __init__(self, data: Any, counter_names: Mapping[str, str]) -> None:
        super().__init__(data, prefix="trial")
        self.counter_names = counter_names
        for key in counter_names:
            for value in ("settled", "held"):
                field = self.fields[f"{key}-{value}"] = AmountField(label=value.title(), required=False)
                field.widget.attrs["placeholder"] = "0"

    def counter_fields(self) -> list[tuple[str, str, forms.BoundField, forms.BoundField]]:
        return [(key, name, self[f"{key}-settled"], self[f"{key}-held"]) for key, name in self.counter_names.items()]

    def clean_attributes(self) -> msgspec.Raw:
        try:
            raw = msgspec.json.decode(self.cleaned_data["attributes"] or "{}", type=msgspec.Raw)
            Attributes.checked(bytes(raw))
        except (msgspec.DecodeError, RecursionError):
            raise ValidationError('Write JSON, as in {"amount": 500, "currency": "GBP"}.') from None
        except Refusal as refusal:
            raise ValidationError(refusal.detail) from None
        return raw

    def document(self) -> dict[str, Any]:
        counters = {
            name: {value: self.cleaned_data[f"{key}-{value}"] or 0 for value in ("settled", "held")}
            for key, name in self.counter_names.items()
        }
        return {name: self.cleaned_data[name] for name in ("action", "attributes")} | {"counters": counters}
