from collections.abc import Callable
from typing import Any, ClassVar

from rest_framework import mixins
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from apps.core.api.serializers import StrictModelSerializer
from apps.workspaces.api import ApiView


class ApiViewSet(ApiView, GenericViewSet[Any]):
    """Reads through selectors, which take the key's access first and check its permissions."""

    serializer_class: Any
    lookup_url_kwarg, lookup_value_converter = "id", "int"
    list_selector: ClassVar[Callable[..., Any]]
    object_selector: ClassVar[Callable[..., Any]]

    def get_queryset(self) -> Any:
        # A list with a filter set has an empty `queryset`, from which django-filter and the schema learn its model.
        return self.queryset if self.filterset_class else type(self).list_selector(self.access)

    def get_object(self) -> Any:
        return type(self).object_selector(self.access, self.kwargs[self.lookup_url_kwarg])


class ListViewSet(mixins.ListModelMixin, ApiViewSet):
    pass


class ServiceViewSet(mixins.RetrieveModelMixin, mixins.DestroyModelMixin, ListViewSet):
    """A `ModelViewSet` that writes through services.

    It has no PUT, and does not use `request.data`, which decodes a body before any bound on it can be checked.
    """

    create_service: ClassVar[Callable[..., Any]]
    update_service: ClassVar[Callable[..., Any]]
    delete_service: ClassVar[Callable[..., None]]

    def create(self, request: Request, **_: Any) -> Response:
        return Response(self.get_serializer(self.perform_create(**self.serializer_class.read(request))).data, 201)

    def partial_update(self, request: Request, **_: Any) -> Response:
        current = self.get_object()
        changes = self.serializer_class.read(request, current)
        return Response(self.get_serializer(self.perform_update(current, **changes)).data)

    def perform_create(self, **fields: Any) -> Any:
        return type(self).create_service(self.access, **fields)

    def perform_update(self, instance: Any, **changes: Any) -> Any:
        return type(self).update_service(self.access, instance, **changes)

    def perform_destroy(self, instance: Any) -> None:
        type(self).delete_service(self.access, instance)


class NamedSerializer(StrictModelSerializer):
    class Meta:
        extra_kwargs = {"name": {"required": False, "help_text": "The slug, if left out."}}
