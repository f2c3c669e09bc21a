from importlib import import_module

from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "apps.runs"

    def ready(self) -> None:
        import_module("apps.runs.operations")  # registers them for /batch
        import_module("apps.runs.services")  # connects its receivers
        import_module("apps.runs.stopping")  # tells the pages how to count the runs that an edit stops
