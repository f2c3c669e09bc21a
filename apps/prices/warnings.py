"""Says when one price would stand for many models, such as gpt-5-nano and gpt-5-pro."""

from collections.abc import Iterator
from functools import cache

from apps.llm_models import patterns
from apps.llm_models.rules import KnownModel, Resolver
from apps.llm_models.selectors import known_models
from apps.llm_models.warnings import ModelChanges, checks, some_of
from apps.prices import catalogue
from apps.prices.models import Price


def for_new_price(price: Price) -> list[str]:
    resolver = Resolver(known_models(price.workspace_id))
    model = resolver.models[price.llm_model_id]
    names = _listed_names_of(model, resolver)
    if len(names) < 2 and not model.built_in:
        return []
    such_as = f", such as {some_of(names)}" if names else ""
    return [
        f"{model.name} is a whole family. This one price will replace the list price of every name in it{such_as}. "
        "To price one of them, add a model that matches only that name."
    ]


def _names_added_to_a_price(changes: ModelChanges) -> Iterator[tuple[KnownModel, str]]:
    priced = set(Price.objects.filter(workspace_id=changes.workspace_id).values_list("llm_model_id", flat=True))
    for model, _ in changes.new_patterns():
        if model.id in priced and model.id in changes.before.models:
            names = _listed_names_of(model, changes.after)
            earlier = _listed_names_of(changes.before.models[model.id], changes.before)
            if len(names) > 1 and (added := [name for name in names if name not in earlier]):
                yield model, f"Your price for {model.name} will also replace the list price of {some_of(added)}."


def _listed_names_of(model: KnownModel, resolver: Resolver) -> list[str]:
    own = model.patterns
    matching = (name for name in _listed_names() if any(patterns.matches(pattern, name) for pattern in own))
    return [name for name in matching if resolver.resolve(name) == model]


@cache
def _listed_names() -> list[str]:
    """As their makers call them, since a host lists the same model again. The shortest, and best known, come first."""
    makers = (provider for provider in catalogue.providers() if provider.model_match)
    names = {model.id for each in makers for model in each.models if each.model_match.is_match(model.id)}  # type: ignore[union-attr]
    return sorted({name.casefold() for name in names}, key=lambda name: (len(name), name))


checks.append(_names_added_to_a_price)
