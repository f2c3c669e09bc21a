from dataclasses import replace
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.serializers import MoneyField, QuerySerializer
from apps.limits.amounts import LimitAmount, read_amount, read_typed
from apps.limits.matrix import NAMED_PERIODS, Kind, Scope
from apps.limits.meter import Reading
from apps.limits.rules import in_api
from apps.limits.selectors import readable_cap
from apps.runs.models import Run
from apps.usage import proposals, report
from apps.usage.forecast import forecasts
from apps.usage.replay import replay
from apps.usage.selectors import names_of
from apps.usage.suggestion import suggest
from apps.usage.sums import Amounts
from apps.workspaces.api import ApiView


class UsageQuery(QuerySerializer):
    since = serializers.DateField(required=False, help_text="The first day. By default, the first of the month.")
    until = serializers.DateField(required=False, help_text="The last day, included. By default, today.")
    by = serializers.ChoiceField(
        report.By.values,
        default=report.By.PROJECT,
        help_text="`model` is the name that was reported, and `llm_model` the model that it counted toward.",
    )
    measure = serializers.ChoiceField(report.MEASURES, default=Kind.COST, help_text="What orders the groups.")
    project = serializers.CharField(default="")
    workflow = serializers.CharField(default="", help_text="As in `core/review`.")
    model = serializers.CharField(default="", help_text="An LLM model's slug.")
    model_name = serializers.CharField(
        default="", trim_whitespace=False, help_text="A name exactly as it was reported."
    )


class AmountsSerializer(serializers.Serializer[Any]):
    tokens = serializers.IntegerField()
    executions = serializers.IntegerField()
    cost = MoneyField()
    estimated_cost = MoneyField(help_text="The part of `cost` that is an estimate.")


class UsageDaySerializer(AmountsSerializer):
    day = serializers.DateField()


class UsageGroupSerializer(AmountsSerializer):
    name = serializers.CharField()
    subject = serializers.CharField(
        source="path", allow_null=True, help_text="A deleted one whose slug another has is `core~7`."
    )
    deleted = serializers.BooleanField()
    days = UsageDaySerializer(many=True, allow_null=True, help_text=f"For the first {report.CHARTED_GROUPS} groups.")


class DearRunSerializer(serializers.Serializer[Any]):
    id = serializers.CharField(source="external_id")
    workflow = serializers.SerializerMethodField()
    created_at = serializers.DateTimeField()
    tokens = serializers.IntegerField()
    cost = MoneyField()

    def get_workflow(self, run: Run) -> str:
        return str(self.context["workflows"][run.workflow_id].path)


class UsageSerializer(serializers.Serializer[Any]):
    since = serializers.DateField()
    until = serializers.DateField()
    timezone = serializers.CharField()
    total = AmountsSerializer()
    days = UsageDaySerializer(many=True)
    groups = UsageGroupSerializer(many=True)
    dearest_runs = DearRunSerializer(many=True)


class UsageView(ApiView):
    query_serializers = {"get": UsageQuery}

    @extend_schema("get_usage", responses=UsageSerializer)
    def get(self, request: Request) -> Response:
        """Tokens, cost and executions, by day in the workspace's timezone and by group."""
        query, reading = self.query, Reading(self.access.workspace_id)
        by, measure = report.By(query.pop("by")), Kind(query.pop("measure"))
        window = report.days_asked_for(reading, query.pop("since", None), query.pop("until", None))
        place = report.place_named(self.access, reading, **query)
        found = report.usage_report(self.access, reading, window, place, by, measure)
        answer = {
            "since": min(found.days),
            "until": max(found.days),
            "timezone": reading.configuration.calendar.zone.key,
            "total": found.total,
            "days": _days(found.days),
            "groups": [
                {**each.name._asdict(), **each.amounts._asdict(), "days": each.days and _days(each.days)}
                for each in found.groups
            ],
            "dearest_runs": found.dearest,
        }
        workflow_ids = {run.workflow_id for run in found.dearest}
        context = {"workflows": names_of(self.access.workspace_id, Scope.WORKFLOW, workflow_ids)}
        return Response(UsageSerializer(answer, context=context).data)


def _days(days: dict[Any, Amounts]) -> list[dict[str, Any]]:
    return [{"day": day, **amounts._asdict()} for day, amounts in days.items()]


class ProposalQuery(QuerySerializer):
    kind = serializers.ChoiceField(proposals.KINDS)
    scope = serializers.ChoiceField(Scope.values)
    subject = serializers.CharField(required=False)
    period = serializers.ChoiceField(NAMED_PERIODS)


class ReplayQuery(ProposalQuery):
    maximum = serializers.CharField(max_length=64)
    runs = serializers.IntegerField(default=100, min_value=0, max_value=1000, help_text="How many to list.")


class ForecastSerializer(serializers.Serializer[Any]):
    expected = LimitAmount(allow_null=True, help_text="By the reset. Null with too little history.")
    fills_on = serializers.DateField(allow_null=True, help_text="Null if it will not fill, or is full already.")


class SuggestionSerializer(serializers.Serializer[Any]):
    maximum = LimitAmount(allow_null=True, help_text="Null with too little history.")
    how = serializers.CharField(allow_null=True)


class ReplayedWindowSerializer(serializers.Serializer[Any]):
    starts_at = serializers.DateTimeField(source="window.start")
    ends_at = serializers.DateTimeField(source="window.end")
    used = LimitAmount()
    filled_at = serializers.DateTimeField(allow_null=True)
    skipped = serializers.IntegerField()
    stopped = serializers.IntegerField()


class ReplayedRunSerializer(serializers.Serializer[Any]):
    id = serializers.CharField(source="run.external_id")
    effect = serializers.ChoiceField(["skipped", "stopped"])
    created_at = serializers.DateTimeField(source="run.created_at")


class ReplaySerializer(serializers.Serializer[Any]):
    since = serializers.DateTimeField(source="span.start")
    skipped = serializers.IntegerField()
    stopped = serializers.IntegerField()
    windows = ReplayedWindowSerializer(many=True)
    runs = ReplayedRunSerializer(many=True, help_text="Newest first.")


class ForecastView(ApiView):
    @extend_schema("get_forecast", responses=ForecastSerializer)
    def get(self, request: Request, id: int) -> Response:
        """Where a limit per day, week or month is heading. For any other limit, both fields are null."""
        reading = Reading(self.access.workspace_id)
        cap = readable_cap(self.access, reading.configuration, id)
        forecast = forecasts(reading, reading.standings([cap])).get(id)
        if forecast is None:  # it has no window, or its usage could not be read
            return Response({"expected": None, "fills_on": None})
        answer = {"expected": in_api(cap.kind, forecast.expected), "fills_on": forecast.fills_on}
        return Response(ForecastSerializer(answer).data)


class SuggestionView(ApiView):
    query_serializers = {"get": ProposalQuery}

    @extend_schema("suggest_maximum", responses=SuggestionSerializer)
    def get(self, request: Request) -> Response:
        """A maximum from the subject's own history, and how it was found."""
        reading = Reading(self.access.workspace_id)
        cap = proposals.proposed(self.access, reading, **self.query)
        found = suggest(self.access, reading, cap.subject, cap.kind, cap.period)
        return Response({"maximum": found and in_api(cap.kind, found.maximum), "how": found and found.how})


class ReplayView(ApiView):
    query_serializers = {"get": ReplayQuery}

    @extend_schema("replay_limit", responses=ReplaySerializer)
    def get(self, request: Request) -> Response:
        """What such a limit would have done in the last 90 days. Nothing is saved."""
        query, reading = self.query, Reading(self.access.workspace_id)
        text, most_runs = query.pop("maximum"), query.pop("runs")
        cap = proposals.proposed(self.access, reading, **query)
        maximum = (read_amount if cap.kind == Kind.COST else read_typed)(cap.kind, text, "maximum")
        found = replay(self.access, reading, replace(cap, maximum=maximum), most_runs)
        windows = [vars(each) | {"used": in_api(cap.kind, each.used)} for each in found.windows]
        return Response(ReplaySerializer(vars(found) | {"windows": windows}).data)
