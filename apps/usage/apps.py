from importlib import import_module

from django.apps import AppConfig


class UsageConfig(AppConfig):
    name = "apps.usage"

    def ready(self) -> None:
        import_module("apps.usage.services")  # connects its receiver
