from django.apps import AppConfig
from django.contrib.admin import apps as admin_apps


class BackofficeConfig(AppConfig):
    name = "apps.backoffice"
    default = True


class AdminConfig(admin_apps.SimpleAdminConfig):
    """The `admin` modules are loaded with the URLs, so that commands do not wait for them."""

    default_site = "apps.backoffice.site.Site"
    verbose_name = "Operator"
