from django.contrib.admin import apps as admin_apps


class AdminConfig(admin_apps.SimpleAdminConfig):
    """The `admin` modules are loaded with the URLs, so that commands do not wait for them."""

    default_site = "apps.ui.admin_site.site.Site"
    verbose_name = "Operator"
