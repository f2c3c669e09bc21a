"""A limit as the tables show it."""

from dataclasses import dataclass
from urllib.parse import urlencode

from django.utils.functional import cached_property

from apps.limits.configuration import Configuration
from apps.limits.matrix import MATRIX, Kind, Period, Scope
from apps.limits.rules import Standing, Subject, amount, figure, lapses_of, used_figure
from apps.limits.selectors import may_edit
from apps.ui.navigation import Link
from apps.ui.views import WorkspacePage
from apps.usage.forecast import Forecast
from apps.workspaces.permissions import Permission

_RANK = {value: rank for choices in (Scope, Kind, Period) for rank, value in enumerate(choices)}


@dataclass
class LimitRow:
    page: WorkspacePage
    configuration: Configuration
    standing: Standing
    is_editable: bool = False
    is_inherited: bool = False
    forecast: Forecast | None = None

    def __post_init__(self) -> None:
        self.cap = self.standing.cap
        self.status = self.standing.status
        kind = self.cap.kind
        self.maximum, self.base_maximum, self.increase = (
            figure(kind, each, exact=True) for each in (self.cap.maximum, self.cap.base_maximum, self.cap.increase)
        )
        self.lapses = lapses_of(self.cap)
        self.is_for_supervisor = self.configuration.is_supervisor(self.cap.subject)
        self.used = used_figure(self.cap, self.standing.used or 0)
        self.room = amount(kind, self.standing.room)
        self.reserved = figure(kind, self.standing.reserved or 0)

    @cached_property
    def url(self) -> str:
        return self.page.url("limit", self.cap.id) if self.cap.id else self.page.url("plan")

    @property
    def subject_url(self) -> str:
        subject = self.cap.subject
        if subject.scope in (Scope.PROJECT, Scope.WORKFLOW):
            return self.page.url(f"{subject.scope}_limits", *str(subject.path).split("/"))
        return ""

    @property
    def percent(self) -> int:
        """Rounded down, so that only a full limit reads 100%."""
        return (self.standing.used or 0) * 100 // self.cap.maximum if self.cap.maximum else 100


def in_table_order(standings: list[Standing]) -> list[Standing]:
    """From the workspace down, with a subject's limits together."""

    def place(standing: Standing) -> tuple[int, str, int, int, int]:
        cap, subject = standing.cap, standing.cap.subject
        return _RANK[subject.scope], subject.path or "", subject.id, _RANK[cap.kind], _RANK[cap.period]

    return sorted(standings, key=place)


def ways_to_add(page: WorkspacePage, subject: Subject | None = None) -> list[Link]:
    """The Add limit menu: the kinds that this person may add, to the subject or anywhere."""
    access, query = page.access, {"next": page.request.get_full_path()}
    if subject:
        kinds = [kind for kind, scopes in MATRIX.items() if subject.scope in scopes and may_edit(access, subject)]
        query |= {"scope": subject.scope, "subject": subject.path or ""}
    elif access.has(Permission.LIMIT_EDIT):
        kinds = list(MATRIX)
    else:
        kinds = [
            kind for kind in MATRIX if Scope.WORKFLOW in MATRIX[kind] and access.has_anywhere(Permission.LIMIT_EDIT)
        ]
    return [Link(f"Limit {kind.label.lower()}", f"{page.url('add_limit', kind)}?{urlencode(query)}") for kind in kinds]
