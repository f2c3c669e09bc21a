from functools import cached_property
from typing import Any, cast

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.core.api.schema import takes_query
from apps.core.api.serializers import BodySerializer, QuerySerializer
from apps.core.errors import NotAuthenticated, Refusal
from apps.core.validation import NAME_LENGTH
from apps.workspaces.access import Access, confirmed
from apps.workspaces.locks import Lock, peek
from apps.workspaces.models import Workspace
from apps.workspaces.services import workspaces


class ApiView(APIView):
    """The base of every endpoint that takes a key."""

    @property
    def unconfirmed_access(self) -> Access:
        """For the engine, which confirms it under the lock and so saves a query."""
        return cast(Access, self.request.auth)

    @cached_property
    def access(self) -> Access:
        return confirmed(self.unconfirmed_access, peek(self.unconfirmed_access.workspace_id))

    def confirm_access_again(self, lock: Lock | None = None) -> None:
        """After a wait, during which the key may have been revoked, have expired or have lost a role."""
        self.access = confirmed(self.access, lock or peek(self.access.workspace_id))

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        # Ignoring it would turn `POST /runs?dry_run=true` into the real thing.
        if request.META.get("QUERY_STRING") and not takes_query(self):
            QuerySerializer.read(request)

    def handle_exception(self, exc: Exception) -> Response:
        # A revoked key hears only that, even if its request was refused before the key was confirmed.
        if isinstance(exc, Refusal) and exc.status in (400, 413):
            try:
                _ = self.access
            except Exception as failure:
                exc = failure if isinstance(failure, NotAuthenticated) else exc
        return super().handle_exception(exc)


class WorkspaceSerializer(BodySerializer):
    slug = serializers.CharField(read_only=True)
    name = serializers.CharField(max_length=NAME_LENGTH)
    timezone = serializers.CharField(max_length=64)
    week_start = serializers.ChoiceField(Workspace.WeekStart.values)
    on_check_failure = serializers.ChoiceField(Workspace.OnCheckFailure.values)
    parallel_limit = serializers.IntegerField(source="plan.parallel_limit", read_only=True, allow_null=True)


class WorkspaceView(ApiView):
    @extend_schema(operation_id="get_workspace", responses=WorkspaceSerializer)
    def get(self, request: Request) -> Response:
        return Response(WorkspaceSerializer(self._workspace()).data)

    @extend_schema(operation_id="update_workspace", request=WorkspaceSerializer, responses=WorkspaceSerializer)
    def patch(self, request: Request) -> Response:
        changes: dict[str, Any] = WorkspaceSerializer.read(request, self._workspace())
        return Response(WorkspaceSerializer(workspaces.update_workspace(self.access, **changes)).data)

    def _workspace(self) -> Workspace:
        return Workspace.objects.select_related("plan").get(pk=self.access.workspace_id)


routes = [path("workspace", WorkspaceView.as_view())]
