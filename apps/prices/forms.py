from typing import Any

from apps.prices.rules import HIGHEST_RATE
from apps.ui.money import MoneyField


class RateField(MoneyField):
    largest = HIGHEST_RATE

    def widget_attrs(self, widget: Any) -> dict[str, Any]:
        return {"inputmode": "decimal", "autocomplete": "off"}
