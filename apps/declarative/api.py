from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.large import read_document
from apps.core.api.serializers import QuerySerializer
from apps.declarative import selectors, services
from apps.declarative.documents import Config, ConfigDifference
from apps.declarative.reading import config_from
from apps.workspaces.api import ApiView


class ApplyQuery(QuerySerializer):
    dry_run = serializers.BooleanField(default=False, help_text="Answers with the difference, and changes nothing.")
    prune = serializers.BooleanField(default=False, help_text="Removes what the document's lists leave out.")
    confirm_restart = serializers.BooleanField(default=False, help_text="Lets policies' counters restart at zero.")

    @classmethod
    def read(cls, request: Request) -> dict[str, Any]:
        # Elsewhere a blank parameter is ignored. Here that would turn `?dry_run` into a real change.
        if request.query_params.get("dry_run") == "":
            raise serializers.ValidationError({"dry_run": "Give true or false."})
        return super().read(request)


class ConfigView(ApiView):
    query_serializers = {"put": ApplyQuery}

    @extend_schema("get_config", responses=Config)
    def get(self, request: Request) -> Response:
        """The projects, workflows, models, limits and published policies that this key may read."""
        return Response(selectors.export(self.access))

    @extend_schema("apply_config", request=Config, responses=ConfigDifference)
    def put(self, request: Request) -> Response:
        """All or nothing. Each change takes its own permission. Numbers and booleans may be given as text."""
        options = self.query
        return Response(services.apply(self.access, config_from(read_document(request)), **options))
