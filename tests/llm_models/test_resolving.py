import re

import pytest
from genai_prices.data_snapshot import get_snapshot

from apps.llm_models.built_in import BUILT_INS
from apps.llm_models.rules import KnownModel, Resolver

RESOLVER = Resolver(
    [
        *(KnownModel(n, slug, name, matches, True) for n, (slug, (name, matches)) in enumerate(BUILT_INS.items())),
        KnownModel(11, "any-opus", "", ["Claude-Opus-*"], False),
        KnownModel(12, "opus-4", "", ["claude-opus-4*"], False),
        KnownModel(13, "claude-opus-4", "", [], False),
        KnownModel(14, "gem", "", ["gem*"], False),
    ]
)


@pytest.mark.parametrize(
    ("name", "slug"),
    [
        ("CLAUDE-OPUS-4", "claude-opus-4"),
        ("claude-opus-4-1", "opus-4"),
        ("claude-opus-5", "any-opus"),
        ("gemini", "gem"),
        ("us.anthropic.claude-3-5-sonnet-20241022-v2:0", "claude-sonnet"),
        (" gpt-4o ", "gpt"),
        ("claude-4-sonnet@20250514", "claude-sonnet"),
        ("global.anthropic.claude-fable-5-1", "claude-fable"),
        ("claude-mythos-5-2[1m]", "claude-mythos"),
        ("claude-of-a-later-line", "claude"),
        ("o3", "o-series"),
        ("azure/o4-mini-2025-04-16", "o-series"),
        ("marco-o1", None),
        ("llama", None),
    ],
)
def test_own_before_built_in_and_slug_before_the_longest_pattern(name, slug):
    assert getattr(RESOLVER.resolve(name), "slug", None) == slug


def test_every_listed_claude_and_o_series_model_has_a_family():
    makers = [provider for provider in get_snapshot().providers if provider.id in ("anthropic", "openai", "google")]
    names = [model.id for maker in makers for model in maker.models if re.match(r"claude-|o\d|gpt-|gemini-", model.id)]
    assert [name for name in names if RESOLVER.resolve(name) is None] == []
    assert {name for name in names if RESOLVER.resolve(name).slug == "claude"} == {"claude-2", "claude-v1"}


def test_an_unknown_name_counts_and_is_listed_until_a_model_takes_it(api):
    limit, run = api.limit(1000), api.start()
    for model in ("llama-4", "llama-4", "gpt-5"):
        api.report(run, 10, model=model)
    assert (api.used(limit), [seen["name"] for seen in api.results("/unmatched-models")]) == (30, ["llama-4"])
    api.create("/models", slug="llama", matches=["llama-*"])
    assert api.results("/unmatched-models") == []


def test_a_built_in_cannot_be_changed_but_can_be_shadowed(api):
    api.refused(403, "PATCH", "/models/gpt", {"name": "Mine"})
    api.refused(403, "DELETE", "/models/gpt")
    api.create("/models", slug="gpt")
    assert api.patch("/models/gpt", name="Mine")["built_in"] is False
    api.delete("/models/gpt")
    assert api.get("/models/gpt")["built_in"] is True


def test_a_deleted_models_open_reservation_is_still_settled(api):
    api.create("/models", slug="opus")
    api.limit(100, scope="model", subject="opus")
    overall, run = api.limit(1000), api.start()
    api.call(run, "c", 80)
    api.delete("/models/opus")
    api.report(run, 70, "c")
    assert [(each["id"], each["used"], each["reserved"]) for each in api.results("/limits")] == [(overall["id"], 70, 0)]
