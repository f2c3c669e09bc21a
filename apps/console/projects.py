from collections import Counter
from typing import Any

from django.db.models import Q
from django.db.models.functions import Lower
from django.template.defaultfilters import pluralize

from apps.console.limits.views import limits_tab
from apps.console.naming import NamedForm, with_slug
from apps.console.runs.rows import slots_of
from apps.limits.increases.wording import dropped_requests
from apps.limits.matrix import Scope
from apps.limits.meter import Reading
from apps.limits.models import Limit
from apps.projects import services
from apps.projects.models import Project
from apps.projects.selectors import project_by_slug, visible_projects
from apps.runs.models import Run, RunStatus
from apps.ui import paging
from apps.ui.form_views import ConfirmPage, EditPage, FormPage
from apps.ui.forms import FilterForm, search_field
from apps.ui.navigation import Link, marking_current
from apps.ui.searching import containing
from apps.ui.views import WorkspacePage
from apps.workflows.models import Workflow
from apps.workflows.selectors import workflows_of
from apps.workspaces.permissions import Permission


class ProjectFilters(FilterForm):
    search = search_field("Search projects")


class Projects(WorkspacePage):
    template_name = "console/projects/list.html"
    title = "Projects"
    description = "A project is usually one team. It holds workflows, and has its own limits and its own line."

    def context(self) -> dict[str, Any]:
        filters = ProjectFilters(self.request.GET)
        projects = visible_projects(self.access).filter(containing(filters.chosen.get("search", ""), "name", "slug"))
        page: paging.Page[Project] = paging.numbered(self.request, projects.order_by(Lower("name"), "pk"))
        reading = Reading(self.workspace.pk)
        configuration = reading.configuration
        subjects = [configuration.subject(Scope.PROJECT, project.pk) for project in page.items]
        slots = {each.subject.id: each for each in slots_of(self.access, reading, subjects) or []}
        workflows = Counter(workflow.project_id for workflow in configuration.subjects(Scope.WORKFLOW))
        rows = [
            {
                "project": subject,
                "workflows": workflows[subject.id],
                "limits": len(configuration.caps_of(subject))
                if self.access.has(Permission.LIMIT_READ, subject.id)
                else None,
                "slots": slots.get(subject.id) if self.access.has(Permission.RUN_READ, subject.id) else None,
            }
            for subject in subjects
        ]
        return {"filters": filters, "page": page, "rows": rows, "may_add": self.access.has(Permission.WORKSPACE_MANAGE)}


class AddProject(FormPage):
    title = "Add project"
    form_class = NamedForm
    submit_label = "Create project"
    success_message = "Project created."
    workspace_permission = Permission.WORKSPACE_MANAGE
    parents = [("Projects", "projects")]

    def save(self, form: NamedForm) -> str:
        values = with_slug(form.cleaned_data, visible_projects(self.access), "project")
        project = services.create_project(self.access, **values)
        return self.next_url() or self.url("project", project.slug)


class InProject(WorkspacePage):
    # Needed on this project.
    project_permission: Permission | None = None
    instance: Any  # the project or, in one of its workflows, that

    def load(self, project: str = "", **_: Any) -> None:
        self.instance = self.project = project_by_slug(self.access, project)
        if self.project_permission:
            self.access.require(self.project_permission, self.project.pk)

    @property
    def may_manage(self) -> bool:
        return self.access.has(Permission.WORKSPACE_MANAGE, self.project.pk)

    def crumbs(self) -> list[Link]:
        return [Link("Projects", self.url("projects")), Link(self.project.name, self.url("project", self.project.slug))]

    def tabs_among(self, tabs: list[tuple[str, str, Permission | None]], *arguments: str) -> list[Link]:
        links = [
            Link(label, self.url(url_name, *arguments))
            for label, url_name, permission in tabs
            if permission is None or self.access.has(permission, self.project.pk)
        ]
        return marking_current(links, self.request.path)


class ProjectTab(InProject):
    def describe(self) -> None:
        self.title = self.project.name

    def crumbs(self) -> list[Link]:
        return super().crumbs()[:1]

    def tabs(self) -> list[Link]:
        tabs = [
            ("Workflows", "project", None),
            ("Limits", "project_limits", Permission.LIMIT_READ),
            ("Settings", "project_settings", Permission.WORKSPACE_MANAGE),
        ]
        return self.tabs_among(tabs, self.project.slug)


class ProjectWorkflows(ProjectTab):
    template_name = "console/projects/workflows.html"

    def context(self) -> dict[str, Any]:
        workflows = workflows_of(self.project).order_by(Lower("name"), "pk")
        page: paging.Page[Workflow] = paging.numbered(self.request, workflows)
        configuration = Reading(self.workspace.pk).configuration
        rows = [(each, configuration.caps_of(configuration.subject(Scope.WORKFLOW, each.pk))) for each in page.items]
        return {
            "project": self.project,
            "page": page,
            "rows": rows,
            "may_read_limits": self.access.has(Permission.LIMIT_READ, self.project.pk),
            "may_read_runs": self.access.has(Permission.RUN_READ, self.project.pk),
        }


class ProjectLimits(ProjectTab):
    template_name = "console/limits/tab.html"

    def context(self) -> dict[str, Any]:
        return limits_tab(self, Scope.PROJECT, self.project.pk)


class SettingsTab(InProject, EditPage):
    """Of a project or a workflow."""

    template_name = "console/subject_settings.html"
    project_permission = Permission.WORKSPACE_MANAGE

    def back_url(self) -> str:
        return self.request.path


class ProjectSettings(ProjectTab, SettingsTab):
    form_class = NamedForm
    submit_label = "Save project"
    success_message = "Project saved."

    def context(self) -> dict[str, Any]:
        may_delete = self.access.has(Permission.WORKSPACE_MANAGE)
        return {"noun": "project", "delete_url": self.url("delete_project", self.project.slug) if may_delete else ""}

    def save(self, form: NamedForm) -> str:
        return self.url(
            "project_settings", services.update_project(self.access, self.project, **form.cleaned_data).slug
        )


def waiting_runs(**of: Any) -> str:
    """Without their number, which in a busy queue would change before anyone could confirm it."""
    are_any = Run.objects.filter(**of, status=RunStatus.ON_HOLD).exists()
    return "It has runs On Hold, which are cancelled." if are_any else "It has no runs On Hold."


class DeleteProject(InProject, ConfirmPage):
    title = "Delete this project?"
    submit_label = "Delete project"
    success_message = "Project deleted."

    def load(self, project: str = "", **_: Any) -> None:
        super().load(project)
        self.access.require(Permission.WORKSPACE_MANAGE)
        workflows = workflows_of(self.project).count()
        limits = Limit.objects.filter(Q(project=self.project) | Q(workflow__project=self.project)).count()
        self.description = (
            f"“{self.project.name}” goes, with {workflows:,} workflow{pluralize(workflows)}, "
            f"{limits:,} limit{pluralize(limits)} and its grants. {waiting_runs(project=self.project)} "
            "Its past runs, usage and audit entries stay readable. "
            f"{dropped_requests(Q(limit__project=self.project) | Q(limit__workflow__project=self.project))}"
        ).strip()

    def save(self, form: Any) -> str:
        services.delete_project(self.access, self.project)
        return self.url("projects")
