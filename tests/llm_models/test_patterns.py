"""What `matches` takes, through every door and after an upgrade."""

from fnmatch import fnmatchcase
from importlib import import_module

import pytest
from django.apps import apps
from hypothesis import given
from hypothesis import strategies as st

from apps.llm_models import patterns
from apps.llm_models.models import LlmModel
from apps.llm_models.rules import KnownModel, Resolver
from apps.llm_models.selectors import known_models
from tests.api import Api
from tests.console.forms import submit
from tests.people import member, signed_in
from tests.ui.admin_site.sample import url

migration = import_module("apps.llm_models.migrations.0002_make_brackets_text")


def through_the_api(api, workspace, name, matches):
    api.create("/models", slug="mine", name=name, matches=matches)


def through_a_change(api, workspace, name, matches):
    api.create("/models", slug="mine", matches=["earlier"])
    api.patch("/models/mine", name=name, matches=matches)


def through_a_document(api, workspace, name, matches):
    document = {"models": [{"slug": "mine", "name": name, "matches": matches}]}
    api.expect(200, "PUT", "/config", document)
    assert api.expect(200, "PUT", "/config", document)["changes"] == []


def through_the_page(api, workspace, name, matches):
    submit(signed_in(member(workspace)), "/w/acme/models/-/new/", name=name, slug="mine", patterns="\n".join(matches))


def through_the_admin(api, workspace, name, matches):
    form = {"workspace": workspace.pk, "name": name, "slug": "mine", "matches": "\n".join(matches)}
    signed_in(member(workspace)).post(url(LlmModel, "add"), form)


@pytest.mark.parametrize(
    "save", [through_the_api, through_a_change, through_a_document, through_the_page, through_the_admin]
)
@pytest.mark.parametrize(
    ("name", "matches", "counted", "left_out"),
    [
        ("Long", ["claude-opus-4-6[1m]"], ["claude-opus-4-6[1m]"], ["claude-opus-4-6", "claude-opus-4-6m"]),
        ("Opus", ["claude-opus-4-6"], ["claude-opus-4-6", "Claude-Opus-4-6[1M]"], ["claude-opus-4-6[beta]"]),
        ("Two", ["a-*, b-*"], ["a-1", "b-1"], ["c-1", "two"]),
        ("gpt-4.1", [], ["gpt-4.1", "GPT-4.1[1m]"], ["gpt-4.1-mini", "gpt-41"]),
        ("Choice", ["glob:gpt-[45]"], ["gpt-4", "gpt-5"], ["gpt-6"]),
    ],
)
def test_a_models_limit_counts_the_names_that_it_was_given(api, workspace, save, name, matches, counted, left_out):
    save(api, workspace, name, matches)
    limit, run = api.limit(1000, scope="model", subject="mine"), api.start()
    for tokens, names in ((1, counted), (100, left_out)):
        for reported in names:
            api.report(run, tokens, model=reported)
    assert api.used(limit) == len(counted)


def test_a_slug_made_from_a_models_name_keeps_its_point(api, workspace):
    submit(signed_in(member(workspace)), "/w/acme/models/-/new/", name="GPT-4.1")
    assert api.get("/models/gpt-4.1")["name"] == "GPT-4.1"


def test_renaming_a_model_that_matches_its_name_is_no_way_round_a_limit(api, workspace):
    api.create("/models", slug="by-name", name="gpt-4.1")
    api.create("/models", slug="by-pattern", matches=["gpt-5*"])
    api.limit(10, scope="model", subject="by-name")
    manager = Api.of(workspace, permissions=["workspace.manage"])
    manager.refused(403, "PATCH", "/models/by-name", {"name": "Other"})
    manager.patch("/models/by-pattern", name="Other")


@pytest.mark.parametrize(
    ("winner", "others"),
    [
        ("claude-opus-4-6[1m]", ["claude-opus-4-6", "claude-opus-4-6*", "*[1m]"]),
        ("*[1m]", ["claude-opus-4-6", "claude-*"]),
        ("claude-opus-4-6", ["claude-opus-*", "claude-opus-4-6[2m]"]),
    ],
)
def test_a_context_suffix_goes_to_the_model_that_names_it_most_exactly(winner, others):
    models = [KnownModel(n, f"m{n}", "", [pattern], False) for n, pattern in enumerate([*others, winner])]
    assert Resolver(models).resolve("claude-opus-4-6[1m]").matches == [winner]


def texts(alphabet, longest):
    return st.text(alphabet, min_size=1, max_size=longest).filter(lambda text: text == text.strip())


@given(texts("ab*?[]!-, ", 8))
def test_the_pattern_for_a_name_takes_it(name):
    (pattern,) = patterns.split([patterns.for_name(name)])
    assert patterns.matches(pattern, name)
    assert not patterns.matches(pattern, f"{name}c")


@given(
    st.lists(
        st.sampled_from([*"ab*?[],", ", ", "[ab]", "[!a]", "[a-c]", "[[]", "[,]", "glob:"]), min_size=1, max_size=4
    )
    .map("".join)
    .map(str.strip),
    st.lists(texts("abc[], ", 4), max_size=60),
)
def test_a_rewritten_pattern_matches_what_it_did_and_its_own_text(old, names):
    rewritten = migration.rewritten(old)
    assert patterns.split(rewritten) == list(dict.fromkeys(rewritten))  # so a later save leaves it alone
    for name in (old, *names):
        matched = any(patterns.matches(pattern, name) for pattern in rewritten)
        if name == old or fnmatchcase(name, old):
            assert matched
        elif "," not in old and "[" not in name:
            assert not matched


def test_the_migration_rewrites_stored_patterns(api, workspace):
    stored = {
        "long": ["claude-opus-4-6[1m]"],
        "escaped": ["claude-sonnet-5[[]1m]"],
        "two": ["a-*, b-*"],
        "dated": ["gpt-4o-[0-9]*"],
        "longer": ["gpt-4o-2024-08*"],  # it must go on winning
    }
    for slug, matches in stored.items():
        api.create("/models", slug=slug)
        LlmModel.objects.filter(slug=slug).update(matches=matches)
    migration.rewrite_patterns(apps, None)

    expected = {"claude-opus-4-6[1m]": "long", "claude-opus-4-6m": "long", "claude-sonnet-5[1m]": "escaped"}
    expected |= {"b-1": "two", "gpt-4o-2025": "dated", "gpt-4o-2024-08-06": "longer", "gpt-4o-mini": "gpt"}
    resolver = Resolver(known_models(workspace.pk))
    assert {name: resolver.resolve(name).slug for name in expected} == expected
    assert api.get("/models/two")["matches"] == ["a-*", "b-*"]
    assert api.expect(200, "PUT", "/config", api.get("/config"))["changes"] == []
