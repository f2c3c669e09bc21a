# Listed before all others, because they replace templates of Django's own.
ADMIN_APPS = ["apps.backoffice"]
