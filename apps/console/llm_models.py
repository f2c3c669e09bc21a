from typing import Any

from django.db.models import F
from django.db.models.functions import Lower

from apps.console.naming import NamedForm, with_slug
from apps.limits.increases.wording import dropped_requests
from apps.llm_models import patterns, selectors, services
from apps.llm_models.forms import PatternsField
from apps.ui import paging
from apps.ui.confirming import ConfirmingForm
from apps.ui.form_views import ConfirmPage, EditPage, FormPage
from apps.ui.views import WorkspacePage
from apps.workspaces.permissions import Permission


class ModelForm(ConfirmingForm, NamedForm):
    matches = PatternsField()

    def add_prefix(self, field_name: str) -> str:
        # In the browser, a field called "matches" would hide the form's own method of that name from htmx.
        return "patterns" if field_name == "matches" else field_name


class Models(WorkspacePage):
    template_name = "console/models.html"
    title = "LLM models"
    description = "A reported name goes to one model: your own before a built-in, a slug before the longest pattern."

    def context(self) -> dict[str, Any]:
        may_manage = self.access.has(Permission.WORKSPACE_MANAGE)
        may_see_names = may_manage or self.access.has(Permission.LIMIT_READ)
        names = selectors.unmatched_names(self.access) if may_see_names else []
        models = selectors.models_of(self.workspace.pk).order_by(
            F("workspace").asc(nulls_last=True), Lower("name"), "pk"
        )
        return {
            "page": paging.numbered(self.request, models),
            "unmatched": paging.numbered(self.request, names, size=10, parameter="names"),
            "may_manage": may_manage,
            "may_limit": self.access.has(Permission.LIMIT_EDIT),
        }


class ModelFormPage(FormPage):
    workspace_permission = Permission.WORKSPACE_MANAGE
    parents = [("LLM models", "models")]

    def load(self, model: str = "", **_: Any) -> None:
        if model:
            self.instance = selectors.model_by_slug(self.access, model)


class AddModel(ModelFormPage):
    title = "Add model"
    form_class = ModelForm
    submit_label = "Create model"
    success_message = "Model created."

    def form_arguments(self) -> dict[str, Any]:
        name = self.request.GET.get("name", "")
        return {"initial": {"name": name, "matches": [patterns.for_name(name)]}}

    def save(self, form: ModelForm) -> None:
        own = selectors.models_of(self.workspace.pk).filter(workspace=self.workspace)
        values = with_slug(form.cleaned_data, own, "model", services.slug_for)
        services.create_model(self.access, warn=form.confirm, **values)


class EditModel(ModelFormPage, EditPage):
    title = "Edit model"
    form_class = ModelForm
    submit_label = "Save model"
    success_message = "Model saved."

    def save(self, form: ModelForm) -> None:
        services.update_model(self.access, self.instance, warn=form.confirm, **form.cleaned_data)


class DeleteModel(ModelFormPage, ConfirmPage):
    title = "Delete this model?"
    submit_label = "Delete model"
    success_message = "Model deleted."
    service = staticmethod(services.delete_model)

    def describe(self) -> None:
        self.description = (
            f"“{self.instance.name}” goes, with its limits and prices. Its usage stays readable. "
            f"{dropped_requests(limit__llm_model=self.instance)}"
        ).strip()
