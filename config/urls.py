from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView

from apps.alerts import api as alerts
from apps.audit import api as audit
from apps.core.api.routes import UnknownPath, with_optional_slash
from apps.declarative import api as declarative
from apps.engine import batch
from apps.events import api as events
from apps.installation import health
from apps.installation.metrics.views import metrics
from apps.limits import api as limits
from apps.llm_models import api as llm_models
from apps.policies import api as policies
from apps.prices import api as prices
from apps.projects import api as projects
from apps.runs import api as runs
from apps.usage import api as usage
from apps.workflows import api as workflows
from apps.workspaces import api as workspaces

# Patterns are tried in order, so the busiest come first.
api_routes = [
    *runs.routes,
    *batch.routes,
    *policies.routes,
    *events.routes,
    *limits.routes,
    *workspaces.routes,
    *projects.routes,
    *workflows.routes,
    *llm_models.routes,
    *prices.routes,
    *usage.routes,
    *alerts.routes,
    *declarative.routes,
    *audit.routes,
    path("schema", SpectacularJSONAPIView.as_view()),
]

urlpatterns = [
    path("api/v1/", include(with_optional_slash(api_routes))),
    re_path(r"^api/", UnknownPath.as_view()),
    *with_optional_slash([path("healthz", health.alive), path("readyz", health.ready), path("metrics", metrics)]),
    path("admin/", include("apps.ui.admin_site.urls")),
    path("", include("config.page_urls")),
]

handler500 = "apps.ui.outages.server_error"
