from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.money import MoneyField
from apps.core.api.serializers import QuerySerializer
from apps.limits.matrix import Kind, Scope
from apps.limits.meter import Reading
from apps.runs.models import Run
from apps.usage import foresight_api, report
from apps.usage.selectors import names_of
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
    subject = serializers.CharField(allow_null=True, help_text="A deleted one whose slug another has is `core~7`.")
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


class Usage(ApiView):
    @extend_schema("get_usage", [UsageQuery], responses=UsageSerializer)
    def get(self, request: Request) -> Response:
        """Tokens, cost and executions, by day in the workspace's timezone and by group."""
        query, reading = UsageQuery.read(request), Reading(self.access.workspace_id)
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
                {
                    "name": name,
                    "subject": subject,
                    "deleted": deleted,
                    **amounts._asdict(),
                    "days": days and _days(days),
                }
                for (name, subject, deleted), amounts, days in found.groups
            ],
            "dearest_runs": found.dearest,
        }
        workflow_ids = {run.workflow_id for run in found.dearest}
        context = {"workflows": names_of(self.access.workspace_id, Scope.WORKFLOW, workflow_ids)}
        return Response(UsageSerializer(answer, context=context).data)


def _days(days: dict[Any, Amounts]) -> list[dict[str, Any]]:
    return [{"day": day, **amounts._asdict()} for day, amounts in days.items()]


routes = [path("usage", Usage.as_view()), *foresight_api.routes]
