from importlib import import_module

from django.apps import AppConfig


class PoliciesConfig(AppConfig):
    name = "apps.policies"

    def ready(self) -> None:
        import_module("apps.policies.operations")  # registers them for /batch
        import_module("apps.policies.enforcement.redating")  # connects its receiver
