from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import msgspec
from django.db.models import QuerySet
from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.generics import ListAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api import filters
from apps.core.api.json import read_body
from apps.core.api.pagination import IdPagination
from apps.core.api.serializers import MoneyField, WaitQuery
from apps.core.deferred import DeferredResponse
from apps.core.waiting import LongPoll, Watch
from apps.engine.api import CommandView
from apps.engine.commands import Answer
from apps.limits.meter import Reading
from apps.runs import bodies, operations, selectors, services
from apps.runs.answers import RunAnswer
from apps.runs.models import LedgerEntry, Reason, Run, RunStatus
from apps.workspaces.access import Access
from apps.workspaces.api import ApiView
from apps.workspaces.viewsets import ApiViewSet


def _no_longer_waiting(ids: Collection[int]) -> list[int]:
    return list(Run.objects.filter(pk__in=ids).exclude(status=RunStatus.ON_HOLD).values_list("pk", flat=True))


_released = Watch(_no_longer_waiting)


class RunFilterSet(filters.SelectorFilterSet):
    status = filters.ChoiceFilter(RunStatus.values)
    project = filters.CharFilter()
    workflow = filters.CharFilter(help_text="`core/review`, or `review` in any project.")
    reason = filters.ChoiceFilter(Reason.values)

    def select(self, access: Access, status: str = "", **given: Any) -> QuerySet[Run]:
        return selectors.find_runs(access, Reading(access.workspace_id), statuses=[status] if status else [], **given)


class LedgerEntrySerializer(serializers.ModelSerializer[Any]):
    id = serializers.CharField(source="report_id")
    model = serializers.CharField(source="model_name")
    cost = MoneyField()
    details = serializers.DictField(allow_null=True)

    class Meta:
        model = LedgerEntry
        fields = (
            "id",
            "kind",
            "model",
            "step",
            *LedgerEntry.AMOUNTS,
            "cost_estimated",
            "details",
            "recorded_at",
            "counted_at",
        )


class UnpricedSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()


class UnpricedModelsView(ApiView):
    pagination_class = IdPagination  # gives the schema the shape of a page, although there is only ever one

    @extend_schema("list_unpriced_models", responses=UnpricedSerializer(many=True))
    def get(self, request: Request) -> Response:
        """The reported model names that are counted at the fallback rate."""
        names = selectors.unpriced_names(self.access, Reading(self.access.workspace_id))
        return Response({"results": [{"name": name} for name in names], "next": None})


class RunList(CommandView, ListAPIView[Run]):
    queryset = Run.objects.none()
    filterset_class = RunFilterSet
    ordering = "-pk"

    @extend_schema("start_run", request=bodies.Start, responses={201: RunAnswer, 200: RunAnswer})
    def post(self, request: Request) -> DeferredResponse:
        """Asks whether a run may start. A dry run, or an id seen before, answers 200."""
        return self.send(operations.START)

    @extend_schema("list_runs", responses=RunAnswer)
    def get(self, request: Request) -> Response:
        """Newest first, without payloads."""
        runs = self.paginate_queryset(self.filter_queryset(self.get_queryset()))
        return self.get_paginated_response(_describe(self.access.workspace_id, runs))


def _describe(workspace_id: int, runs: Any) -> list[RunAnswer]:
    # The configuration is read after the runs, so that it knows every one of their workflows.
    return selectors.describe(Reading(workspace_id), runs)


def _once_released(view: ApiView, id: str, describe: Callable[[Run], RunAnswer]) -> Response | DeferredResponse:
    def after_waiting(headers: dict[str, str]) -> Response:
        view.confirm_access_again()
        return Response(describe(selectors.run_by_id(view.access, id)), headers=headers)

    run = selectors.run_by_id(view.access, id)
    if (seconds := view.query["wait"]) and run.status == RunStatus.ON_HOLD:
        return view.defer(LongPoll(_released, run.workspace_id, run.pk, seconds), after_waiting)
    return Response(describe(run))


@extend_schema(responses=RunAnswer)
class RunViewSet(ApiViewSet):
    lookup_value_converter = "id"
    query_serializers = {"retrieve": WaitQuery}

    def retrieve(self, request: Request, id: str) -> Response | DeferredResponse:
        """With `wait`, answers as soon as the run is no longer On Hold. It may answer earlier."""
        return _once_released(self, id, self._whole)

    def _whole(self, run: Run) -> RunAnswer:
        (answer,) = _describe(run.workspace_id, [run])
        if selectors.may_see_payload(self.access, run):
            answer.payload = msgspec.Raw(selectors.payload_of(run) or "null")
        return answer

    @extend_schema("void_report", request=bodies.Void)
    @action(["post"], detail=True, url_path="usage/<id:report_id>/void")
    def void(self, request: Request, id: str, report_id: str) -> Response:
        """Reverses a mistaken report, into the audit trail."""
        services.void_report(self.access, id, report_id, read_body(request, bodies.Void).reason)
        workspace_id = self.access.workspace_id
        return Response(_describe(workspace_id, [Run.objects.get(workspace_id=workspace_id, external_id=id)])[0])


class Heartbeat(CommandView):
    query_serializers = {"post": WaitQuery}

    @extend_schema("heartbeat", request=bodies.Heartbeat, responses=RunAnswer)
    def post(self, request: Request, id: str) -> DeferredResponse:
        """Renews the lease. With `wait`, answers as soon as the run is no longer On Hold. It may answer earlier."""
        return self.send(operations.HEARTBEAT, id)

    def respond(self, answer: Answer) -> HttpResponse | DeferredResponse:
        if answer.body.status != RunStatus.ON_HOLD or not self.query["wait"]:
            return super().respond(answer)
        # The lease is not renewed again afterwards, because the caller may have died during the wait.
        return self.defer_to_thread(
            lambda: _once_released(self, answer.body.id, lambda run: _describe(run.workspace_id, [run])[0])
        )


@extend_schema_view(get=extend_schema("list_usage"))
class Usage(CommandView, ListAPIView[LedgerEntry]):
    """The run's ledger entries, oldest first."""

    serializer_class = LedgerEntrySerializer

    @extend_schema("report_usage", request=bodies.UsageRequest, responses=RunAnswer)
    def post(self, request: Request, id: str) -> DeferredResponse:
        """Counts tokens, whatever the run's status."""
        return self.send(operations.USAGE, id)

    def get_queryset(self) -> QuerySet[LedgerEntry]:
        return selectors.entries_of(selectors.run_by_id(self.access, self.kwargs["id"]))


_command_view = partial(CommandView.on_one, answer=RunAnswer)
Calls = _command_view(operations.CALL, "ask_to_call", "Asks whether the run may call a model, and reserves.")
Finish = _command_view(operations.FINISH, "finish_run", "Ends the run, or withdraws one that is On Hold.")
Stop = _command_view(operations.STOP, "stop_run", "Stops a Running run, or cancels one that is On Hold.")

routes = [
    path("runs", RunList.as_view()),
    path("runs/<id:id>/usage", Usage.as_view()),
    path("runs/<id:id>/calls", Calls.as_view()),
    path("runs/<id:id>/finish", Finish.as_view()),
    path("runs/<id:id>/heartbeat", Heartbeat.as_view()),
    path("runs/<id:id>/stop", Stop.as_view()),
]
