from importlib import import_module

from django.apps import AppConfig


class LimitsConfig(AppConfig):
    name = "apps.limits"

    def ready(self) -> None:
        import_module("apps.limits.services")  # connects its receivers
