from collections.abc import Collection
from functools import partial
from typing import Any

import msgspec
from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.json import read_body
from apps.core.api.money import MoneyField
from apps.core.api.pages import PageQuery, page_of_rows, without_paging
from apps.core.api.schema import page_schema
from apps.core.api.serializers import WaitQuery
from apps.core.waiting import RETRY_LATER_HEADERS, Watch
from apps.engine.api import CommandView
from apps.engine.commands import Command
from apps.engine.dispatch import submit
from apps.limits.meter import Reading
from apps.runs import bodies, operations, selectors, services
from apps.runs.answers import RunAnswer
from apps.runs.enforcement.store import RUNS
from apps.runs.models import LedgerEntry, Reason, Run, RunStatus
from apps.workspaces.api import ApiView


def _no_longer_waiting(keys: Collection[tuple[int, str]]) -> set[tuple[int, str]]:
    runs = RUNS.find(["workspace_id", "external_id"], keys)
    return {(run.workspace_id, run.external_id) for run in runs if run.status != RunStatus.ON_HOLD}


_turns = Watch(_no_longer_waiting)


class RunQuery(PageQuery):
    status = serializers.ChoiceField(RunStatus.values, required=False)
    project = serializers.CharField(required=False)
    workflow = serializers.CharField(required=False, help_text="`core/review`, or `review` in any project.")
    reason = serializers.ChoiceField(Reason.values, required=False)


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


class UnpricedModels(ApiView):
    @extend_schema("list_unpriced_models", responses=page_schema(UnpricedSerializer))
    def get(self, request: Request) -> Response:
        """The reported model names that are counted at the fallback rate."""
        names = selectors.unpriced_names(self.access, Reading(self.access.workspace_id))
        return Response({"results": [{"name": name} for name in names], "next": None})


class RunList(CommandView):
    @extend_schema("start_run", request=bodies.Start, responses={201: RunAnswer, 200: RunAnswer})
    def post(self, request: Request) -> HttpResponse:
        """Asks whether a run may start. A dry run, or an id seen before, answers 200."""
        return self.send(operations.START)

    @extend_schema("list_runs", [RunQuery], responses=page_schema(RunAnswer))
    def get(self, request: Request) -> Response:
        """Newest first, without payloads."""
        query = RunQuery.read(request)
        filters = without_paging(query)
        statuses = [filters.pop("status")] if "status" in filters else []
        reading = Reading(self.access.workspace_id)
        runs = selectors.find_runs(self.access, reading, statuses=statuses, **filters)
        return page_of_rows(
            request, query, runs, lambda page: _describe(self.access.workspace_id, page), newest_first=True
        )


def _describe(workspace_id: int, runs: Any) -> list[RunAnswer]:
    # The configuration is read after the runs, so that it knows every one of their workflows.
    return selectors.describe(Reading(workspace_id), runs)


class RunDetail(ApiView):
    @extend_schema("get_run", [WaitQuery], responses=RunAnswer)
    def get(self, request: Request, id: str) -> Response:
        """With `wait`, answers as soon as the run is no longer On Hold. It may answer earlier."""
        seconds = WaitQuery.read(request)["wait"]
        run = selectors.run_by_id(self.access, id)
        waits = seconds and run.status == RunStatus.ON_HOLD
        waited = waits and _turns.wait((run.workspace_id, id), seconds)
        reading = Reading(run.workspace_id)
        if waited:
            self.confirm_access_again(reading.lock)
            run = selectors.run_by_id(self.access, id)
        (answer,) = selectors.describe(reading, [run])
        if selectors.may_see_payload(self.access, run):
            answer.payload = msgspec.Raw(selectors.payload_of(run) or "null")
        return Response(answer, headers=RETRY_LATER_HEADERS if waits and not waited else None)


class Heartbeat(CommandView):
    @extend_schema("heartbeat", [WaitQuery], request=bodies.Heartbeat, responses=RunAnswer)
    def post(self, request: Request, id: str) -> Response:
        """Renews the lease. With `wait`, answers as soon as the run is no longer On Hold. It may answer earlier."""
        seconds = WaitQuery.read(request)["wait"] if request.query_params else 0
        access = self.unconfirmed_access
        heartbeat = Command(operations.HEARTBEAT, read_body(request, bodies.Heartbeat), id)
        answer = submit(access, heartbeat).body
        if seconds and answer.status == RunStatus.ON_HOLD:
            if not _turns.wait((access.workspace_id, id), seconds):
                return Response(answer, headers=RETRY_LATER_HEADERS)
            # Only read: the caller may have died meanwhile, and a second heartbeat would speak for it.
            (answer,) = _describe(access.workspace_id, [selectors.run_by_id(self.access, id)])
        return Response(answer)


class Usage(CommandView):
    @extend_schema("report_usage", request=bodies.Report, responses=RunAnswer)
    def post(self, request: Request, id: str) -> HttpResponse:
        """Counts tokens, whatever the run's status."""
        return self.send(operations.USAGE, id)

    @extend_schema("list_usage", [PageQuery], responses=page_schema(LedgerEntrySerializer))
    def get(self, request: Request, id: str) -> Response:
        """The run's ledger entries, oldest first."""
        entries = selectors.entries_of(selectors.run_by_id(self.access, id))
        query = PageQuery.read(request)
        return page_of_rows(request, query, entries, lambda page: LedgerEntrySerializer(page, many=True).data)


class VoidReport(ApiView):
    @extend_schema("void_report", request=bodies.Void, responses=RunAnswer)
    def post(self, request: Request, id: str, report_id: str) -> Response:
        """Reverses a mistaken report, into the audit trail."""
        services.void_report(self.access, id, report_id, read_body(request, bodies.Void).reason)
        workspace_id = self.access.workspace_id
        return Response(_describe(workspace_id, [Run.objects.get(workspace_id=workspace_id, external_id=id)])[0])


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
    path("runs/<id:id>", RunDetail.as_view()),
    path("runs/<id:id>/stop", Stop.as_view()),
    path("runs/<id:id>/usage/<id:report_id>/void", VoidReport.as_view()),
    path("unpriced-models", UnpricedModels.as_view()),
]
