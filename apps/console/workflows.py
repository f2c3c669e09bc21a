from typing import Any

from django import forms

from apps.console.limits.views import limits_tab
from apps.console.naming import NamedForm, with_slug
from apps.console.projects import InProject, SettingsTab, waiting_runs
from apps.console.runs.lists import RunFilters, run_history
from apps.limits.increases.wording import dropped_requests
from apps.limits.matrix import Scope
from apps.limits.meter import Reading
from apps.ui.form_views import ConfirmPage, FormPage
from apps.ui.navigation import Link
from apps.workflows import services
from apps.workflows.models import Workflow
from apps.workflows.selectors import workflow_by_slug, workflows_of
from apps.workspaces.permissions import Permission


class WorkflowForm(NamedForm):
    supervisor = forms.BooleanField(
        required=False, help_text=f"{Workflow._meta.get_field('supervisor').help_text} Their usage still counts."
    )


class AddWorkflow(InProject, FormPage):
    title = "Add workflow"
    project_permission = Permission.WORKSPACE_MANAGE
    form_class = WorkflowForm
    submit_label = "Create workflow"
    success_message = "Workflow created."

    def save(self, form: WorkflowForm) -> None:
        values = with_slug(form.cleaned_data, workflows_of(self.project), "workflow")
        services.create_workflow(self.access, self.project, **values)


class InWorkflow(InProject):
    def load(self, project: str = "", workflow: str = "", **_: Any) -> None:
        super().load(project)
        self.instance = self.workflow = workflow_by_slug(self.project, workflow)
        self.title = self.title or self.workflow.name

    def url_of(self, name: str, workflow: Workflow) -> str:
        return self.url(name, self.project.slug, workflow.slug)


class WorkflowTab(InWorkflow):
    def describe(self) -> None:
        kind = "A supervisor workflow, which no limit holds back." if self.workflow.supervisor else ""
        self.description = f"{kind} Runners call it {self.workflow.path}.".strip()

    def tabs(self) -> list[Link]:
        tabs = [
            ("History", "workflow", None),
            ("Limits", "workflow_limits", Permission.LIMIT_READ),
            ("Settings", "workflow_settings", Permission.WORKSPACE_MANAGE),
        ]
        return self.tabs_among(tabs, self.project.slug, self.workflow.slug)


class WorkflowHistory(WorkflowTab):
    template_name = "console/runs/history.html"

    def context(self) -> dict[str, Any]:
        if not self.access.has(Permission.RUN_READ, self.project.pk):
            return {}
        reading = Reading(self.workspace.pk)
        workflow = reading.configuration.subject(Scope.WORKFLOW, self.workflow.pk)
        return run_history(self, reading, RunFilters(self.request.GET), workflow=workflow)


class WorkflowLimits(WorkflowTab):
    template_name = "console/limits/tab.html"

    def context(self) -> dict[str, Any]:
        return limits_tab(self, Scope.WORKFLOW, self.workflow.pk)


class WorkflowSettings(WorkflowTab, SettingsTab):
    form_class = WorkflowForm
    submit_label = "Save workflow"
    success_message = "Workflow saved."

    def context(self) -> dict[str, Any]:
        return {"noun": "workflow", "delete_url": self.url_of("delete_workflow", self.workflow)}

    def save(self, form: WorkflowForm) -> str:
        return self.url_of(
            "workflow_settings", services.update_workflow(self.access, self.workflow, **form.cleaned_data)
        )


class DeleteWorkflow(InWorkflow, ConfirmPage):
    title = "Delete this workflow?"
    project_permission = Permission.WORKSPACE_MANAGE
    submit_label = "Delete workflow"
    success_message = "Workflow deleted."
    service = staticmethod(services.delete_workflow)

    def describe(self) -> None:
        self.description = (
            f"“{self.workflow.name}” ({self.workflow.path}) goes, with its limits. "
            f"{waiting_runs(project=self.project, workflow=self.workflow)} "
            "Its past runs, usage and audit entries stay readable. "
            f"{dropped_requests(limit__workflow=self.workflow)}"
        ).strip()
