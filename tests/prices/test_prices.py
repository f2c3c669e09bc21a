import math
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from genai_prices import Usage, calc_price
from runcap_metering.usage import Count, Part, Terms

from apps.core import clock as time
from apps.core import money
from apps.prices import catalogue
from apps.prices.quotes import Quote
from tests.api import Api

PARTS = {"input_tokens": 10_000, "output_tokens": 1_000, "cache_read_tokens": 4_000, "cache_write_tokens": 2_000}


def priced(api, model, **figures):
    run = api.start()
    api.post(f"/runs/{run['id']}/usage", model=model, **figures)
    (entry,) = api.results(f"/runs/{run['id']}/usage")
    return entry["cost"], entry["cost_estimated"]


CACHED = {"cache_read_tokens": 3100, "cache_write_tokens": 1700}
RICH = {
    **{f"input_{medium}_tokens": 300 + size for size, medium in enumerate(("audio", "image", "video"))},
    **{f"output_{kind}_tokens": 100 + size for size, kind in enumerate(("audio", "image", "video"))},
    "cache_audio_read_tokens": 70,
    "cache_image_read_tokens": 50,
    "cache_write_1h_tokens": 900,
    "output_reasoning_tokens": 90,
    "output_citation_tokens": 20,
    "web_searches": 3,
    "storage_searches": 2,
    "audio_seconds": 12.5,
    "input_audio_seconds": 12.5,
}


def terms_of(model):
    """Each set of terms that has rates of its own, with what the library calls it."""
    yield Terms(), None
    for variant in model.price_variants or ():
        tier = variant.when.get("service_tier") or variant.when.get("speed")
        if tier or "processing" in variant.when:
            yield Terms(service_tier=tier, batch="processing" in variant.when), variant.when


@pytest.mark.parametrize("hour", [3, 20])
def test_every_list_price_comes_to_what_the_library_says(hour):
    moment, compared = datetime(2027, 3, 17, hour, tzinfo=UTC), set()
    for provider in catalogue.providers():
        for model in provider.models:
            for terms, context in terms_of(model):
                listed = catalogue.Listing(provider, model, provider).at(moment, catalogue.normalised(terms))
                for tokens, details in ((9_001, RICH), (200_000, {}), (400_001, RICH)):
                    usage = Usage(input_tokens=tokens, output_tokens=777, **CACHED, **details)
                    theirs = model.calc_price(usage, provider, genai_request_timestamp=moment, price_context=context)
                    ours = Quote("list", listed.tiers).of_part(Part(Count.of(tokens, 777, *CACHED.values()), details))
                    assert abs(ours.amount - math.ceil(theirs.total_price * money.DOLLAR)) <= 1, (model.id, terms)
                compared.add((provider.id, model.id))
    assert len(compared) > 2000


def test_each_hosts_models_are_found_under_its_name():
    for provider in catalogue.providers():
        for model in provider.models[::7]:
            if theirs := provider.find_model(model.id):
                assert catalogue.listing(model.id, provider.id)._model is theirs


@pytest.mark.parametrize(
    ("reported", "provider", "model"),
    [
        ("GPT-4o-2024-08-06", "openai", "gpt-4o"),
        ("openai/gpt-4o", "openai", "gpt-4o"),
        ("models/gemini-2.5-pro", "google", "gemini-2.5-pro"),
        ("publishers/google/models/gemini-2.5-flash", "google", "gemini-2.5-flash"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
        ("bedrock/amazon.nova-pro-v1:0", "aws", "amazon.nova-pro-v1:0"),
        ("openrouter/meta-llama/llama-3.3-70b-instruct", "openrouter", "meta-llama/llama-3.3-70b-instruct"),
        ("text-embedding-3-small", "openai", "text-embedding-3-small"),
    ],
)
def test_names_as_providers_and_gateways_report_them(api, reported, provider, model):
    usage = Usage(input_tokens=1000, output_tokens=0)
    expected = calc_price(usage, model, provider_id=provider, genai_request_timestamp=time.now()).total_price
    cost, estimated = priced(api, reported, input_tokens=1000, output_tokens=0)
    assert (Decimal(cost), estimated) == (expected, None)
    assert expected > 0


def test_each_part_is_priced_apart(api, price):
    assert priced(api, "opus", **PARTS) == ("0.0238", None)


def test_a_bare_total_is_priced_as_output_and_marked(api, price):
    assert priced(api, "opus", tokens=1000) == ("0.01", "total_only")
    assert priced(api, "opus", estimated=True, **PARTS) == ("0.0238", "unreported")
    assert priced(api, "text-embedding-3-small", tokens=10**6) == ("0.02", "total_only")


def test_the_least_use_is_not_free(api, price):
    api.patch(f"/prices/{price['id']}", input="0.000000001")
    assert priced(api, "opus", input_tokens=1, output_tokens=0) == ("0.000000001", None)


@pytest.mark.parametrize("name", ["acme-llm", "whisper-1"])
def test_a_model_with_no_price_per_token_gets_the_fallback_and_is_listed(api, name):
    assert priced(api, name, input_tokens=900, output_tokens=100) == ("0.10", "no_price")
    api.expect(200, "PUT", "/fallback-rate", {"rate": "20"})
    assert priced(api, name, tokens=1000) == ("0.02", "no_price")
    assert api.results("/unpriced-models") == [{"name": name}]
    api.create("/prices", model=api.create("/models", slug=name)["slug"], input="1", output="1")
    assert api.results("/unpriced-models") == []


def test_a_running_total_pays_no_long_context_rate_and_says_so(api):
    figures = {"input_tokens": 10**6, "output_tokens": 0}
    assert priced(api, "claude-sonnet-4-5", **figures)[0] == "6.00"
    assert priced(api, "claude-sonnet-4-5", session="s", **figures) == ("3.00", "summed")


def test_a_price_starts_at_midnight_in_the_workspace_and_leaves_the_past(api, price, clock):
    api.patch("/workspace", timezone="Asia/Tokyo")
    api.create("/prices", model="opus", starts_on="2027-03-18", input="4", output="20")
    limit, run = api.limit("9", "cost", period="month"), api.start(lease_seconds=86_400)
    clock.move_to(datetime(2027, 3, 17, 14, 59, 59, tzinfo=UTC))
    assert api.report(run, 1000)["cost"] == "0.01"
    clock.shift(timedelta(seconds=1))
    assert api.report(run, 1000)["cost"] == "0.03"
    api.delete(f"/prices/{price['id']}")
    assert api.used(limit) == "0.03"


def test_a_built_in_model_can_be_priced_in_one_workspace(api):
    api.create("/prices", model="gpt", input="1", output="1")
    assert priced(api, "gpt-5", **PARTS) == ("0.011", None)


def test_prices_take_the_permission_and_are_audited(api, workspace, price):
    manager = Api.of(workspace, permissions=["workspace.manage", "usageLimit.read"])
    manager.refused(403, "POST", "/prices", {"model": "gpt", "input": "0", "output": "0"})
    manager.refused(403, "PATCH", f"/prices/{price['id']}", {"output": "0"})
    manager.refused(403, "DELETE", f"/prices/{price['id']}")
    manager.refused(403, "PUT", "/fallback-rate", {"rate": "0"})
    manager.refused(403, "DELETE", "/models/opus")
    manager.refused(403, "POST", "/models", {"slug": "cheap", "matches": ["*"]})
    Api.of(workspace, "Members").refused(403, "GET", "/prices")

    assert api.patch(f"/prices/{price['id']}", **price | {"output": "12.5"}) == price | {"output": "12.50"}
    api.delete("/models/opus")
    removed, changed, _ = api.results("/audit?entity_type=price")
    assert (changed["before"]["output"], changed["after"]["output"], removed["action"]) == ("10.00", "12.50", "removed")


@pytest.mark.parametrize(
    ("status", "change"),
    [
        *((400, {"input": rate}) for rate in (2.5, "-1", "1e3", "NaN", "1000.01", "", None)),
        *((400, {"starts_on": day}) for day in ("03/04/2027", 5, [], None)),
        (409, {"starts_on": "2027-03-17"}),
    ],
)
def test_a_bad_price_names_its_field(api, price, status, change):
    body = {"model": "opus", "starts_on": "2027-04-01", "input": "1", "output": "1"} | change
    assert api.refused(status, "POST", "/prices", body)["attr"] == next(iter(change))
