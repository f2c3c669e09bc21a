from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

from django.utils.functional import cached_property  # Python 3.11's lets only one thread compute at a time
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.generics import ListAPIView
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.core.api.json import unknown_field
from apps.core.api.pagination import PageQuery
from apps.core.api.serializers import QuerySerializer, StrictModelSerializer
from apps.core.deferred import DeferredResponse, MoveToThread, Pending
from apps.core.errors import Invalid, NotAuthenticated, Refusal
from apps.core.threads import on_event_loop
from apps.workspaces.access import Access, confirmed
from apps.workspaces.locks import peek
from apps.workspaces.models import Workspace
from apps.workspaces.services import workspaces

T = TypeVar("T")


class ApiView(APIView):
    """The base of every endpoint that takes a key."""

    filterset_class: Any = None
    # The query parameters of each handler that takes some, by its name. A list takes its filters as well.
    query_serializers: ClassVar[dict[str, type[QuerySerializer]]] = {}

    @property
    def unconfirmed_access(self) -> Access:
        """As this process last cached it. For runners' commands, which check it again under the workspace's lock."""
        return cast(Access, self.request.auth)

    @cached_property
    def access(self) -> Access:
        return confirmed(self.unconfirmed_access, peek(self.unconfirmed_access.workspace_id))

    def confirm_access_again(self) -> None:
        """After a wait, during which the key may have been revoked, have expired or have lost a role."""
        self.access = confirmed(self.access, peek(self.access.workspace_id))

    @property
    def handler_name(self) -> str:
        """A viewset's action, or else the HTTP method."""
        return getattr(self, "action", str(self.request.method).lower().replace("head", "get"))

    @property
    def is_listing(self) -> bool:
        return self.handler_name == ("get" if isinstance(self, ListAPIView) else "list")

    def get_query_serializer(self) -> type[QuerySerializer]:
        return PageQuery if self.is_listing else self.query_serializers.get(self.handler_name, QuerySerializer)

    @cached_property
    def query(self) -> dict[str, Any]:
        return self.get_query_serializer().read(self.request)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if request.META.get("QUERY_STRING") and request.method in set(self.allowed_methods) - {"OPTIONS"}:
            self._refuse_unknown_parameters()
            _ = self.query  # a bad value is refused before anything is read

    def _refuse_unknown_parameters(self) -> None:
        """The libraries ignore them, which would turn `POST /runs?dry_run=true` into a real start."""
        filters = self.filterset_class.base_filters if self.filterset_class and self.is_listing else ()
        known = {*self.get_query_serializer()().fields, *filters}
        for name, values in self.request.query_params.lists():
            if name not in known:
                raise unknown_field(name)
            if len(values) > 1:
                raise Invalid("Give this parameter once.", attr=name)

    def defer(self, pending: Pending[T], then: Callable[[T], Any]) -> DeferredResponse:
        """Return this from a handler to wait without a thread. `then` is the rest of the handler."""

        def on_result(result: T) -> Any:
            try:
                return self.finalize_response(self.request, then(result))
            except Exception as error:
                return on_error(error)

        def on_error(error: Exception) -> Any:
            return self.finalize_response(self.request, self.handle_exception(error))

        return DeferredResponse(pending, on_result, on_error)

    def defer_to_thread(self, then: Callable[[], Any]) -> DeferredResponse:
        return self.defer(MoveToThread(), lambda _: then())

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(response, DeferredResponse):
            return response
        return super().finalize_response(request, response, *args, **kwargs)

    def handle_exception(self, exc: Exception) -> Any:
        # A request may be found invalid before its key is confirmed. A revoked key must still get 401.
        if isinstance(exc, Refusal) and exc.status in (400, 413):
            if on_event_loop():
                return self.defer_to_thread(lambda: self.handle_exception(exc))
            try:
                _ = self.access
            except Exception as failure:
                exc = failure if isinstance(failure, NotAuthenticated) else exc
        return super().handle_exception(exc)


class WorkspaceSerializer(StrictModelSerializer):
    parallel_limit = serializers.IntegerField(source="plan.parallel_limit", read_only=True, allow_null=True)

    class Meta:
        model = Workspace
        fields = ("slug", "name", "timezone", "week_start", "on_check_failure", "parallel_limit")
        read_only_fields = ("slug",)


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
