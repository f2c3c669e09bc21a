from django.apps import AppConfig
from django.db.models.signals import post_migrate


class LlmModelsConfig(AppConfig):
    name = "apps.llm_models"
    verbose_name = "LLM models"

    def ready(self) -> None:
        from apps.llm_models.built_in import install_built_ins

        post_migrate.connect(install_built_ins, sender=self)
