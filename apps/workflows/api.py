from typing import Any

from django.db.models import QuerySet
from django.urls import path
from rest_framework import serializers

from apps.projects.selectors import project_by_slug
from apps.workflows import selectors, services
from apps.workflows.models import Workflow
from apps.workspaces.resources import DetailView, ListView, NamedSerializer, document


class WorkflowSerializer(NamedSerializer):
    supervisor = serializers.BooleanField(required=False)


class WorkflowList(ListView):
    serializer = WorkflowSerializer

    def rows(self) -> QuerySet[Workflow]:
        return selectors.workflows_of(project_by_slug(self.access, self.kwargs["project"]))

    def create(self, **fields: Any) -> Workflow:
        return services.create_workflow(self.access, project_by_slug(self.access, self.kwargs["project"]), **fields)


class WorkflowDetail(DetailView):
    serializer = WorkflowSerializer
    update = services.update_workflow
    remove = services.delete_workflow

    def find(self) -> Workflow:
        project = project_by_slug(self.access, self.kwargs["project"])
        return selectors.workflow_by_slug(project, self.kwargs["workflow"])


document("workflow", WorkflowList, WorkflowDetail, WorkflowSerializer)

routes = [
    path("projects/<id:project>/workflows", WorkflowList.as_view()),
    path("projects/<id:project>/workflows/<id:workflow>", WorkflowDetail.as_view()),
]
