from dataclasses import replace
from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.serializers import QuerySerializer
from apps.limits.amounts import read_amount, read_typed
from apps.limits.matrix import Kind, Scope
from apps.limits.meter import Reading
from apps.limits.rules import in_api
from apps.limits.selectors import readable_cap
from apps.limits.serializers import LimitAmount
from apps.usage import proposals
from apps.usage.forecast import forecasts
from apps.usage.replay import replay
from apps.usage.suggestion import suggest
from apps.workspaces.api import ApiView

_MOST_RUNS = 1000


class ProposalQuery(QuerySerializer):
    kind = serializers.ChoiceField(proposals.KINDS)
    scope = serializers.ChoiceField(Scope.values)
    subject = serializers.CharField(required=False)
    period = serializers.ChoiceField(proposals.PERIODS)


class ReplayQuery(ProposalQuery):
    maximum = serializers.CharField(max_length=64)
    runs = serializers.IntegerField(default=100, min_value=0, max_value=_MOST_RUNS, help_text="How many to list.")


class ForecastSerializer(serializers.Serializer[Any]):
    expected = LimitAmount(allow_null=True, help_text="By the reset. Null with too little history.")
    fills_on = serializers.DateField(allow_null=True, help_text="Null if it will not fill, or is full already.")


class SuggestionSerializer(serializers.Serializer[Any]):
    maximum = LimitAmount(allow_null=True, help_text="Null with too little history.")
    how = serializers.CharField(allow_null=True)


class ReplayedWindowSerializer(serializers.Serializer[Any]):
    starts_at = serializers.DateTimeField()
    ends_at = serializers.DateTimeField()
    used = LimitAmount()
    filled_at = serializers.DateTimeField(allow_null=True)
    skipped = serializers.IntegerField()
    stopped = serializers.IntegerField()


class ReplayedRunSerializer(serializers.Serializer[Any]):
    id = serializers.CharField()
    effect = serializers.ChoiceField(["skipped", "stopped"])
    created_at = serializers.DateTimeField()


class ReplaySerializer(serializers.Serializer[Any]):
    since = serializers.DateTimeField()
    skipped = serializers.IntegerField()
    stopped = serializers.IntegerField()
    windows = ReplayedWindowSerializer(many=True)
    runs = ReplayedRunSerializer(many=True, help_text="Newest first.")


class LimitForecast(ApiView):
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


class SuggestedMaximum(ApiView):
    @extend_schema("suggest_maximum", [ProposalQuery], responses=SuggestionSerializer)
    def get(self, request: Request) -> Response:
        """A maximum from the subject's own history, and how it was found."""
        reading = Reading(self.access.workspace_id)
        cap = proposals.proposed(self.access, reading, **ProposalQuery.read(request))
        found = suggest(self.access, reading, cap.subject, cap.kind, cap.period)
        return Response({"maximum": found and in_api(cap.kind, found.maximum), "how": found and found.how})


class Replay(ApiView):
    @extend_schema("replay_limit", [ReplayQuery], responses=ReplaySerializer)
    def get(self, request: Request) -> Response:
        """What such a limit would have done in the last 90 days. Nothing is saved."""
        query, reading = ReplayQuery.read(request), Reading(self.access.workspace_id)
        text, most_runs = query.pop("maximum"), query.pop("runs")
        cap = proposals.proposed(self.access, reading, **query)
        maximum = (read_amount if cap.kind == Kind.COST else read_typed)(cap.kind, text, "maximum")
        found = replay(self.access, reading, replace(cap, maximum=maximum), most_runs)
        windows = [
            {
                **vars(each),
                "starts_at": each.window.start,
                "ends_at": each.window.end,
                "used": in_api(cap.kind, each.used),
            }
            for each in found.windows
        ]
        runs = [{"id": run.external_id, "effect": effect, "created_at": run.created_at} for run, effect in found.runs]
        return Response(
            ReplaySerializer({**vars(found), "since": found.span.start, "windows": windows, "runs": runs}).data
        )


routes = [
    path("limits/<int:id>/forecast", LimitForecast.as_view()),
    path("usage/suggestion", SuggestedMaximum.as_view()),
    path("usage/replay", Replay.as_view()),
]
