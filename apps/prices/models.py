from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from apps.core import money
from apps.llm_models.models import LlmModel
from apps.prices.rules import HIGHEST_RATE, Rates
from apps.workspaces.models import WorkspaceOwned


def _rate_field(**options: Any) -> Any:
    """Nano-dollars per million tokens."""
    at_most = MaxValueValidator(HIGHEST_RATE, f"The most allowed is {money.show(HIGHEST_RATE)}.")
    return models.BigIntegerField(validators=[MinValueValidator(0), at_most], **options)


class Price(WorkspaceOwned):
    """What a workspace pays for a model from a day on, in place of the list price."""

    entity_type = "price"
    dollar_values = Rates._fields

    llm_model = models.ForeignKey(LlmModel, models.PROTECT, related_name="+", verbose_name="LLM model")
    starts_on = models.DateField(help_text="From the start of this day, in the workspace's timezone.")
    input = _rate_field()
    output = _rate_field()
    cache_read = _rate_field(null=True, blank=True)
    cache_write = _rate_field(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workspace", "llm_model", "starts_on"], name="one_price_per_model_and_day")
        ]

    def __str__(self) -> str:
        return f"{self.llm_model.name} from {self.starts_on}"

    @property
    def rates(self) -> Rates:
        return Rates.of(self.input, self.output, self.cache_read, self.cache_write)

    def audit_values(self) -> dict[str, Any]:
        rates = {name: getattr(self, name) for name in Rates._fields}
        return {
            "model": self.llm_model.slug,
            "starts_on": self.starts_on.isoformat(),
            **{name: None if rate is None else money.as_decimal(rate) for name, rate in rates.items()},
        }


class FallbackRate(WorkspaceOwned):
    """What a model with no price costs. A workspace has a row only once it has changed the default."""

    entity_type = "fallback_rate"
    dollar_values = ("rate",)

    rate = _rate_field()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace"], name="one_fallback_rate")]

    def __str__(self) -> str:
        return "Fallback rate"

    def audit_values(self) -> dict[str, Any]:
        return {"rate": money.as_decimal(self.rate)}
