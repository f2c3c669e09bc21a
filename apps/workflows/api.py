from typing import Any

from django.db.models import QuerySet

from apps.projects.selectors import project_by_slug
from apps.workflows import selectors, services
from apps.workflows.models import Workflow
from apps.workspaces.viewsets import NamedSerializer, ServiceViewSet


class WorkflowSerializer(NamedSerializer):
    class Meta(NamedSerializer.Meta):
        model = Workflow
        fields = ("slug", "name", "supervisor")


class WorkflowViewSet(ServiceViewSet):
    serializer_class = WorkflowSerializer
    lookup_url_kwarg, lookup_value_converter = "workflow", "id"
    update_service = services.update_workflow
    delete_service = services.delete_workflow

    def get_queryset(self) -> QuerySet[Workflow]:
        return selectors.workflows_of(project_by_slug(self.access, self.kwargs["project"]))

    def get_object(self) -> Workflow:
        return selectors.workflow_by_slug(project_by_slug(self.access, self.kwargs["project"]), self.kwargs["workflow"])

    def perform_create(self, **fields: Any) -> Workflow:
        return services.create_workflow(self.access, project_by_slug(self.access, self.kwargs["project"]), **fields)
