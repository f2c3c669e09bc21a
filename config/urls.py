from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView
from rest_framework.routers import SimpleRouter

from apps.alerts import api as alerts
from apps.audit import api as audit
from apps.core.api.routes import UnknownPath, with_optional_slash
from apps.declarative import api as declarative
from apps.engine import batch
from apps.events import api as events
from apps.installation import health
from apps.installation.metrics.views import metrics
from apps.limits import api as limits
from apps.limits.increases import api as increases
from apps.llm_models import api as llm_models
from apps.policies import api as policies
from apps.prices import api as prices
from apps.projects import api as projects
from apps.runs import api as runs
from apps.usage import api as usage
from apps.workflows import api as workflows
from apps.workspaces import api as workspaces

router = SimpleRouter(trailing_slash=False, use_regex_path=False)
router.register("runs", runs.RunViewSet, "run")
router.register("decisions", policies.DecisionViewSet, "decision")
router.register("limits", limits.LimitViewSet, "limit")
router.register("limits", increases.NewIncreaseViewSet, "new_increase")
router.register("increases", increases.IncreaseViewSet, "increase")
router.register("projects", projects.ProjectViewSet, "project")
router.register("projects/<id:project>/workflows", workflows.WorkflowViewSet, "workflow")
router.register("models", llm_models.LlmModelViewSet, "model")
router.register("unmatched-models", llm_models.UnmatchedNameViewSet, "unmatched_model")
router.register("prices", prices.PriceViewSet, "price")
router.register("policies", policies.PolicyViewSet, "policy")
router.register("policies/<id:slug>/versions", policies.PolicyVersionViewSet, "policy_version")
router.register("policies/<id:slug>/counters/<id:name>", policies.CounterGroupViewSet, "counter_group")
router.register("webhooks", events.WebhookViewSet, "webhook")
router.register("webhooks/<int:id>/deliveries", events.DeliveryViewSet, "delivery")
router.register("alerts", alerts.AlertViewSet, "alert")
router.register("alert-thresholds", alerts.ThresholdViewSet, "alert_threshold")
router.register("alert-recipients", alerts.RecipientViewSet, "alert_recipient")
router.register("alert-recipients/<int:id>/deliveries", alerts.AlertDeliveryViewSet, "alert_delivery")
router.register("audit", audit.AuditViewSet, "audit_entry")

# Patterns are tried in order, so runners' commands come first.
api_routes = [
    *runs.routes,
    *batch.routes,
    *policies.routes,
    path("events", events.FeedView.as_view()),
    *router.urls,
    path("workspace", workspaces.WorkspaceView.as_view()),
    path("config", declarative.ConfigView.as_view()),
    path("fallback-rate", prices.FallbackRateView.as_view()),
    path("unpriced-models", runs.UnpricedModelsView.as_view()),
    path("limits/<int:id>/forecast", usage.ForecastView.as_view()),
    path("usage", usage.UsageView.as_view()),
    path("usage/suggestion", usage.SuggestionView.as_view()),
    path("usage/replay", usage.ReplayView.as_view()),
    path("schema", SpectacularJSONAPIView.as_view()),
]

urlpatterns = [
    path("api/v1/", include((with_optional_slash(api_routes), "api"))),
    re_path(r"^api/", UnknownPath.as_view()),
    *with_optional_slash([path("healthz", health.alive), path("readyz", health.ready), path("metrics", metrics)]),
    path("admin/", include("apps.ui.admin_site.urls")),
    path("", include("config.page_urls")),
]

handler500 = "apps.ui.outages.server_error"
