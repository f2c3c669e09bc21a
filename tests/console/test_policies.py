import html
import json

import pytest

from apps.console.policies.comparisons import Comparison, comparison_in
from apps.console.policies.starters import STARTERS
from apps.policies.attributes import Attributes
from apps.policies.conditions.condition import holds
from apps.policies.conditions.cost import Allowance
from tests.people import member, signed_in
from tests.policies.calls import REFUNDS, decide, draft, one_rule, path, publish, refund, refunds, standing

POLICIES = "/w/acme/policies/"
EDIT = f"{POLICIES}refunds/edit/"


@pytest.fixture
def client(workspace):
    return signed_in(member(workspace, email="admin@example.com"))


def fields_of(response):
    return dict(response.context["editor"].policy.data.lists())


def text(response):
    return html.unescape(response.text)


@pytest.mark.parametrize(
    "policy",
    [
        REFUNDS,
        refunds(actions=["send email", '"a" \\b', 'a"b']),
        refunds({"name": "paid-back", "window_seconds": 90}, rules=[], mode="monitor", default="block"),
        refunds({"filter": 'attributes.a == "x"\n  && attributes.b', "group_by": ["a.b", "c d"], "actions": None}),
        *(
            one_rule(source)
            for source in (
                r"attributes['x-y'].z.startsWith('it\'s')",
                "attributes['a.b'] == 'x'",
                "attributes.a == 42",
                "attributes.a == '1,000'",
                "attributes.a > 3.142",
                "attributes.a < -0.00000010",
                "attributes.a == '42'",
                "attributes.a == ' x'",
                "!(attributes.a in [42, '42'])",
                "attributes.a > 99999999999999999",
                "action.contains('delete')",
            )
        ),
    ],
)
def test_opening_and_saving_changes_nothing(api, client, policy):
    before = draft(api, policy)
    assert client.post(EDIT, fields_of(client.get(EDIT))).status_code == 302
    assert api.get("/policies/refunds") == before


@pytest.mark.parametrize(
    ("typed", "matches", "other"),
    [
        ("42", [42, "42", 42.0], 43),
        ("1,000", [1000, "1,000"], 1),
        ("007", ["007"], 7),
        ("true", [True, "true"], False),
        ("it's \\", ["it's \\"], "its"),
    ],
)
def test_a_value_from_the_menus_matches_however_the_caller_types_it(typed, matches, other):
    comparison = Comparison("attributes", ("a", "in"), "==", typed)
    assert comparison_in(comparison.source()) == comparison
    for value in (*matches, other):
        attributes = Attributes(json.dumps({"a": {"in": value}}).encode())
        assert holds(comparison.source(), "a", attributes, {}, Allowance()) == (value != other)


@pytest.mark.parametrize("name", sorted(STARTERS.keys() - {"blank"}))
def test_each_template_tests_and_saves_as_it_comes(api, client, name):
    url = f"{POLICIES}-/new/?template={name}"
    fields = fields_of(client.get(url))
    tried = client.post(url, {**fields, "do": "test"}).context["answer"]
    assert (tried.result, len(tried.policies)) == ("allow", 1)
    assert client.post(url, fields).status_code == 302
    assert "Another policy has the slug" in client.post(url, fields | {"mode": "monitor"}).text
    assert len(api.results("/policies")) == 1


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"r1-value": "1.500"}, "1,500"),
        ({"r1-value": ""}, "Enter the value"),
        ({"r1-value": "a\0"}, "control characters"),
        ({"r1-operator": "contains"}, "A counter is a number"),
        ({"r1-operator": "; true"}, "Select a valid choice"),
        ({"r1-subject": "c1.total"}, "no value 'total'"),
        ({"counters": []}, "Choose what to compare"),
        ({"r2-name": "daily-cap"}, "Another rule is called"),
        ({"c1-field": ""}, "Name the attribute to add up"),
        ({"c1-window": "367", "c1-window_unit": "day"}, "At most 366 days"),
        ({"c1-group_by": "a,b,c,d,e,f"}, "<= 5"),
        ({"actions": ","}, ">= 1"),
        ({"do": "test", "trial-attributes": "{'a': 1}"}, "Write JSON"),
        ({"do": "test", "trial-attributes": "[" * 5000}, "Write JSON"),
    ],
    ids=range(14),
)
def test_a_mistake_is_explained_and_saves_nothing(api, client, changes, complaint):
    before = draft(api, REFUNDS)
    response = client.post(EDIT, {**fields_of(client.get(EDIT)), "name": "Typed so far", **changes})
    assert response.status_code == 400
    assert complaint in text(response)
    assert 'value="Typed so far"' in response.text
    assert api.get("/policies/refunds") == before


def test_a_rule_does_not_pass_to_the_counter_added_after_its_own_was_removed(api, client):
    draft(api, REFUNDS)
    response = client.get(EDIT)
    for command in ("remove c1", "add counters"):
        response = client.post(EDIT, {**fields_of(response), "do": command})
    assert fields_of(response)["counters"] == ["c2"]


def test_spaces_part_actions_as_commas_do(api, client):
    draft(api, REFUNDS)
    typed = {"actions": 'refund.create refund.void,"send email"', "c1-actions": "a b", "c1-group_by": "customer shop"}
    client.post(EDIT, fields_of(client.get(EDIT)) | typed)
    saved = api.get("/policies/refunds")["draft"]
    assert saved["actions"] == ["refund.create", "refund.void", "send email"]
    assert [saved["counters"][0][name] for name in ("actions", "group_by")] == [["a", "b"], ["customer", "shop"]]


@pytest.mark.parametrize(
    ("typed", "written"), [("0.8", "0.8"), (".5", "0.5"), ("-5", "-5"), ("1,999.99", "1999.99"), ("1.5k", "1500")]
)
def test_the_menus_compare_an_attribute_with_any_number(api, client, typed, written):
    draft(api, one_rule("attributes.score > 1"))
    client.post(EDIT, fields_of(client.get(EDIT)) | {"r1-value": typed})
    assert api.get("/policies/refunds")["draft"]["rules"][0]["when"] == f"attributes.score > {written}"
    page = client.get(EDIT)
    assert fields_of(page)["r1-subject"] == ["attributes"]
    assert client.post(EDIT, fields_of(page) | {"do": "test"}).context["answer"].result == "allow"


def test_a_rule_that_never_fires_is_named_while_editing_and_before_and_after_publishing(api, client):
    rules = [{"name": f"over-{n}", "when": f"attributes.amount > {n}", "effect": "block"} for n in (500, 2000)]
    draft(api, refunds(rules=rules))
    editor = client.get(EDIT)
    pages = [editor, client.post(EDIT, fields_of(editor) | {"do": "check"}), client.get(f"{POLICIES}refunds/publish/")]
    api.post("/policies/refunds/publish")
    for page in (*pages, client.get(f"{POLICIES}refunds/")):
        assert "Rule over-2000 can never fire" in page.text


def test_someone_elses_save_is_shown_and_replaced_only_on_purpose(api, client):
    draft(api, REFUNDS)
    mine = {**fields_of(client.get(EDIT)), "name": "Mine"}
    draft(api, refunds(name="Theirs"))
    refused = client.post(EDIT, fields_of(client.post(EDIT, mine)))
    assert (refused.status_code, "Name: Theirs" in refused.text) == (409, True)
    replace = f"save {refused.context['view'].clash.revision}"
    revision = draft(api, refunds(name="Theirs again"))["revision"]
    assert client.post(EDIT, mine | {"do": replace}).status_code == 409
    assert api.get("/policies/refunds")["name"] == "Theirs again"
    client.post(EDIT, mine | {"do": f"save {revision}"})
    assert api.get("/policies/refunds")["name"] == "Mine"


def test_publishing_the_draft_that_is_being_edited_is_no_clash(api, client):
    draft(api, REFUNDS)
    mine = {**fields_of(client.get(EDIT)), "name": "Mine"}
    api.post("/policies/refunds/publish")
    assert [client.post(EDIT, mine).status_code for _ in range(2)] == [302, 302]


def test_callers_text_stays_text_on_every_page(api, client):
    markup = "<img src=x>"
    publish(api, refunds({"unit": markup, "filter": f"action != '{markup}' && true"}, name=markup, actions=["*"]))
    refund(api, 1, markup)
    waiting = refund(api, 60_000, markup)
    decide(api, markup)
    pages = ["", "-/holds/", "-/decisions/", f"-/decisions/{waiting['id']}/", "refunds/", "refunds/edit/"]
    pages += [f"-/decisions/{waiting['id']}/reject/", "refunds/delete/", "refunds/versions/1/restore/"]
    pages += ["refunds/decisions/", "refunds/versions/1/", "refunds/counters/refunded/?search=<IMG"]
    for url in ("/w/acme/approvals/", *(POLICIES + page for page in pages)):
        response = client.get(url)
        assert markup not in response.text, url
        assert markup in text(response), url


def test_an_auditor_reads_but_changes_nothing(api, agent, workspace):
    hold, waiting = refund(agent, 1), refund(agent, 60_000)
    auditor = signed_in(member(workspace, "Auditors"))
    assert "60,001" in auditor.get(f"{POLICIES}refunds/").text
    assert "/approve/" not in auditor.get("/w/acme/approvals/").text
    for url in (
        *(f"refunds/{step}/" for step in ("edit", "publish", "delete")),
        f"-/decisions/{hold['id']}/resolve/",
        f"-/decisions/{waiting['id']}/approve/",
    ):
        assert auditor.post(POLICIES + url, {"outcome": "failure", "reason": "x"}).status_code == 403
    assert standing(api) == (0, 60_001)


def test_an_approver_sees_only_what_needs_approval_and_may_be_too_late(api, agent, workspace):
    small, waiting = refund(agent, 1), refund(agent, 60_000)
    approver = signed_in(member(workspace, permissions=["decision.approve"]))
    assert waiting["id"] in approver.get("/w/acme/approvals/").text
    assert approver.get(f"{POLICIES}-/decisions/{small['id']}/").status_code == 404
    assert approver.get(POLICIES).status_code == 403
    approver.post(f"{POLICIES}-/decisions/{waiting['id']}/reject/", {"note": "No order"})
    late = approver.post(f"{POLICIES}-/decisions/{waiting['id']}/approve/")
    assert (late.status_code, api.get(path(waiting))["state"]) == (409, "rejected")
    assert "No order" in late.text
