# ruff: noqa: F403
from config.settings.admin import *
from config.settings.admin import ADMIN_APPS
from config.settings.api import *
from config.settings.base import *
from config.settings.events import *
from config.settings.jobs import *
from config.settings.pages import *
from config.settings.pages import PAGE_APPS
from config.settings.retention import *

INSTALLED_APPS = [
    *ADMIN_APPS,
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "guardian",
    "simple_history",
    "rest_framework",
    "drf_spectacular",
    "apps.core",
    "apps.workspaces",
    "apps.counters",
    "apps.engine",
    "apps.events",
    "apps.projects",
    "apps.workflows",
    "apps.llm_models",
    "apps.prices",
    "apps.limits",
    "apps.runs",
    "apps.policies",
    "apps.usage",
    "apps.audit",
    "apps.alerts",
    "apps.declarative",
    "apps.retention",
    "apps.demo",
    "apps.installation",
    *PAGE_APPS,
]
