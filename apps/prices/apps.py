from importlib import import_module

from django.apps import AppConfig


class PricesConfig(AppConfig):
    name = "apps.prices"

    def ready(self) -> None:
        import_module("apps.prices.services")  # connects its receivers
