"""The form that creates and edits a subject's windows together."""

from collections.abc import Iterator, Sequence
from typing import Any

from django import forms
from django.http import QueryDict

from apps.console.limits import wording
from apps.limits.amounts import amount_field
from apps.limits.configuration import Configuration
from apps.limits.matrix import CALENDAR_PERIODS, MATRIX, Kind, Mode, Period, Scope
from apps.limits.models import EDITABLE_FIELDS, WARNING_RANGE, Limit
from apps.limits.rules import Cap, Subject, default_name, lapses_of
from apps.limits.selectors import may_edit, warnings_for
from apps.ui.widgets import LongSelect
from apps.workspaces.access import Access

_PLACEHOLDERS = {Kind.TOKENS: "20M", Kind.COST: "$250"}
_BY_PERIOD = "period"
_NEW_ROWS = ("new1", "new2", "new3")


class PercentField(forms.IntegerField):
    widget = forms.TextInput({"inputmode": "numeric", "placeholder": "None", "autocomplete": "off"})

    def __init__(self, **options: Any) -> None:
        least, most = WARNING_RANGE
        messages = dict.fromkeys(("invalid", "min_value", "max_value"), f"Use a whole number from {least} to {most}.")
        super().__init__(min_value=least, max_value=most, error_messages=messages, **options)

    def to_python(self, value: Any) -> int | None:
        return super().to_python(str(value or "").strip().removesuffix("%"))


class WindowForm(forms.Form):
    """One limit: a saved one, or a new one with a choice of `periods`."""

    period = forms.ChoiceField()

    def __init__(
        self,
        data: QueryDict | None,
        prefix: str,
        kind: Kind,
        periods: Sequence[Period],
        saved: Cap | None,
        limit: Limit,
    ) -> None:
        super().__init__(
            data, prefix=prefix, initial={"period": periods[0], **forms.model_to_dict(limit, EDITABLE_FIELDS)}
        )
        self.fields |= forms.fields_for_model(
            Limit,
            EDITABLE_FIELDS,
            labels={"enabled": "This limit is on"},
            field_classes={"warning_percent": PercentField},
        )
        self.saved, self._periods = saved, periods
        self.lapses = lapses_of(saved) if saved else []
        if saved and saved.name_after_rename:
            self.fields["name"].help_text = (
                f"Pages show it as “{saved.shown_name}”, since its {saved.subject.scope} was renamed. "
                "The API, alerts and the audit trail use the name that is saved here."
            )
        self.fields["maximum"] = amount_field(kind, error_messages={"required": "Give a maximum. 0 lets nothing run."})
        self.fields["maximum"].widget.attrs["placeholder"] = _PLACEHOLDERS.get(kind, "")
        self.fields["period"].choices = [(each, each.label) for each in sorted(periods, key=list(Period).index)]  # type: ignore[attr-defined]
        self.fields["mode"].choices = (dict(Mode.choices) | {Mode.MONITOR: "Monitor only"}).items()  # type: ignore[attr-defined]
        unused = {"period"} if saved else {"name", "enabled", "mode"}
        if periods[0] not in CALENDAR_PERIODS:
            unused |= {"period", "warning_percent"}
        for name in unused:
            del self.fields[name]

    @property
    def chosen_period(self) -> Period:
        typed = self["period"].value() if "period" in self.fields else None
        return next((period for period in self._periods if period == typed), self._periods[0])


class LimitForm(forms.Form):
    """With a `subject`, the scope is fixed. With `saved` limits as well, it edits them."""

    scope = forms.ChoiceField()
    subject = forms.ChoiceField(label="Applies to", widget=LongSelect, error_messages={"required": "Choose one."})
    limit_by = forms.ChoiceField(
        choices=[(_BY_PERIOD, "Time period"), (Period.RUN, "Each run")], initial=_BY_PERIOD, widget=forms.RadioSelect
    )

    def __init__(
        self,
        data: QueryDict | None = None,
        *,
        access: Access,
        configuration: Configuration,
        kind: Kind,
        subject: Subject | None = None,
        saved: Sequence[Cap] = (),
    ) -> None:
        super().__init__(data)
        self.access, self.configuration, self.kind, self.saved = access, configuration, kind, saved
        self.chosen_subject = subject
        if subject:
            self.chosen_scope = subject.scope
            del self.fields["scope"], self.fields["subject"]
        else:
            self._offer_subjects()
        self.periods = self._periods()
        self.rows = self._rows(data)

    def _offer_subjects(self) -> None:
        editable = {
            scope: [each for each in self.configuration.subjects(scope) if may_edit(self.access, each)]
            for scope in MATRIX[self.kind]
        }
        everywhere = may_edit(self.access, self.configuration.workspace)
        scopes = [scope for scope in editable if everywhere or scope == Scope.WORKFLOW]
        self.fields["scope"].choices = [(scope, scope.label) for scope in scopes]  # type: ignore[attr-defined]
        self.chosen_scope = Scope(self.data["scope"]) if self.data.get("scope") in scopes else scopes[0]
        if self.chosen_scope == Scope.WORKSPACE:
            del self.fields["subject"]
            self.chosen_subject = self.configuration.workspace
            return
        subjects = {each.path: each for each in editable[self.chosen_scope]}
        names = {path: each.with_path(each.name) for path, each in subjects.items()}
        choices = sorted(names.items(), key=lambda choice: choice[1].lower())
        self.fields["subject"].choices = [("", "Choose…"), *choices]  # type: ignore[attr-defined]
        if self.chosen_scope == Scope.MODEL:
            self.fields["subject"].help_text = "Only models that this workspace added can be limited."
        elif not subjects:
            self.fields["subject"].help_text = "There are none yet. Add one under Projects."
        self.chosen_subject = subjects.get(self.data.get("subject"))

    def _periods(self) -> Sequence[Period]:
        allowed = MATRIX[self.kind][self.chosen_scope]
        if self.saved or Period.RUN not in allowed:
            del self.fields["limit_by"]
        by_run = self.saved[0].period == Period.RUN if self.saved else self.data.get("limit_by") == Period.RUN
        if by_run and Period.RUN in allowed:
            return [Period.RUN]
        return [period for period in allowed if period != Period.RUN]

    def _rows(self, data: QueryDict | None) -> list[WindowForm]:
        saved = {f"limit{cap.id}": cap for cap in self.saved}
        sent = list(dict.fromkeys(data.getlist("rows"))) if data else list(saved)
        # Saving must not pass over a window that someone else removed.
        self.lost_a_row = any(prefix not in saved and prefix not in _NEW_ROWS for prefix in sent)
        prefixes = [prefix for prefix in sent if prefix in (*saved, *_NEW_ROWS) and prefix != self.data.get("drop")]
        rows: list[WindowForm] = []
        for prefix in prefixes[: len(self.periods)]:
            cap = saved.get(prefix)
            limit = self.configuration.saved_limit(cap) if cap else Limit()
            rows.append(WindowForm(data, prefix, self.kind, [cap.period] if cap else self.periods, cap, limit))
        if not rows or (self.data.get("intent") == "add" and len(rows) < len(self.periods)):
            rows.append(self._new_row(rows))
        return rows

    def _new_row(self, rows: Sequence[WindowForm]) -> WindowForm:
        """Its period is at first one that neither the form nor a saved limit has."""
        in_form, limited = {row.chosen_period for row in rows}, {cap.period for cap in self._siblings()}
        periods = sorted(self.periods, key=lambda period: (period in in_form, period in limited))
        prefix = next(prefix for prefix in _NEW_ROWS if all(row.prefix != prefix for row in rows))
        row = WindowForm(None, prefix, self.kind, periods, None, Limit())
        row.fields["maximum"].widget.attrs["autofocus"] = bool(rows)
        return row

    def _siblings(self) -> list[Cap]:
        return [cap for cap in self.configuration.caps_of(self.chosen_subject) if cap.kind == self.kind]

    @property
    def has_room_for_a_row(self) -> bool:
        return len(self.rows) < len(self.periods)

    @property
    def is_for_supervisor(self) -> bool:
        return self.configuration.is_supervisor(self.chosen_subject)

    def effect(self) -> str:
        period = self.periods[0]
        when_full = "" if self.is_for_supervisor else wording.when_full(self.kind, self.chosen_scope, period)
        return f"{when_full} {wording.what_counts(self.kind, period)}".strip()

    def clean(self) -> None:
        seen = set()
        for row in self.rows:
            if row.is_bound and row.chosen_period in seen:
                row.add_error("period" if "period" in row.fields else None, "Another window has this period.")
            seen.add(row.chosen_period)

    def is_valid(self) -> bool:
        return super().is_valid() and all(row.is_valid() for row in self.rows)

    def forget_mistakes(self) -> None:
        """For a form that is still being filled in."""
        for form in (self, *self.rows):
            form.errors.clear()

    def twins(self) -> list[Cap]:
        """Saved limits that a new window would repeat."""
        edited, new = {row.saved for row in self.rows}, {row.chosen_period for row in self.rows if not row.saved}
        return [cap for cap in self._siblings() if cap.period in new and cap not in edited]

    def overlaps(self) -> list[tuple[Period, str]]:
        """Of what has been typed so far. An overlap between two of its windows is reported once."""
        edited = {row.saved for row in self.rows}
        others = [cap for cap in self._siblings() if cap not in edited]
        found = []
        for draft in self._drafts():
            found += [(draft.period, text) for text in warnings_for(self.access, self.configuration, draft, others)]
            others.append(draft)
        return found

    def _drafts(self) -> Iterator[Cap]:
        subject = self.chosen_subject
        for row in self.rows:
            row.is_valid()
            typed = row.cleaned_data if row.is_bound else row.initial
            if subject and typed.get("maximum") is not None and typed.get("enabled", True):
                name = typed.get("name") or default_name(self.kind, subject.name, row.chosen_period)
                if row.saved and name == row.saved.name:
                    name = row.saved.shown_name
                yield Cap(None, name, self.kind, subject, row.chosen_period, typed["maximum"])
