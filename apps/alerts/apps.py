from importlib import import_module

from django.apps import AppConfig


class AlertsConfig(AppConfig):
    name = "apps.alerts"

    def ready(self) -> None:
        for module in ("watching", "services"):  # connects their receivers
            import_module(f"{self.name}.{module}")
