from typing import Any

from django.db.models import QuerySet
from django.urls import path

from apps.projects import selectors, services
from apps.projects.models import Project
from apps.workspaces.resources import DetailView, ListView, NamedSerializer, document


class ProjectSerializer(NamedSerializer):
    pass


class ProjectList(ListView):
    serializer = ProjectSerializer

    def rows(self) -> QuerySet[Project]:
        return selectors.visible_projects(self.access)

    def create(self, **fields: Any) -> Project:
        return services.create_project(self.access, **fields)


class ProjectDetail(DetailView):
    serializer = ProjectSerializer
    update = services.update_project
    remove = services.delete_project

    def find(self) -> Project:
        return selectors.project_by_slug(self.access, self.kwargs["project"])


document("project", ProjectList, ProjectDetail, ProjectSerializer)

routes = [path("projects", ProjectList.as_view()), path("projects/<id:project>", ProjectDetail.as_view())]
