from apps.projects import selectors, services
from apps.projects.models import Project
from apps.workspaces.viewsets import NamedSerializer, ServiceViewSet


class ProjectSerializer(NamedSerializer):
    class Meta(NamedSerializer.Meta):
        model = Project
        fields = ("slug", "name")


class ProjectViewSet(ServiceViewSet):
    serializer_class = ProjectSerializer
    lookup_url_kwarg, lookup_value_converter = "project", "id"
    list_selector = selectors.visible_projects
    object_selector = selectors.project_by_slug
    create_service = services.create_project
    update_service = services.update_project
    delete_service = services.delete_project
