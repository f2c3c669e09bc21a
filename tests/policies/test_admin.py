import json

import pytest
from django.apps import apps
from django.urls import reverse

from apps.counters.models import RollingTotal, Settlement
from apps.policies.models import Policy
from tests.console.forms import forms_in, send
from tests.people import member, signed_in
from tests.policies.calls import REFUNDS, draft, refund, refunds, report, standing


@pytest.fixture
def client(workspace):
    return signed_in(member(workspace, email="admin@example.com"))


def url(model, view, *arguments):
    return reverse(f"admin:policies_{model}_{view}", args=arguments)


def test_every_model_has_a_list_and_a_page(api, agent, client):
    report(agent, refund(agent, 1234, "x" * 20_000))
    api.post(f"/decisions/{refund(agent, 1)['id']}/resolution", outcome="failure", reason="Never sent")
    for model in apps.get_app_config("policies").get_models():
        if not (name := model._meta.model_name).startswith("historical"):
            assert client.get(url(name, "changelist")).status_code == 200, name
            assert client.get(url(name, "change", model.objects.first().pk)).status_code == 200, name
    for model in (RollingTotal, Settlement):
        name = f"admin:counters_{model._meta.model_name}"
        assert "1,234" in client.get(reverse(f"{name}_changelist")).text
        page = client.get(reverse(f"{name}_change", args=[model.objects.first().pk])).text
        assert "customer" in page
        assert "refunds.refunded" in page


def test_a_draft_is_checked_saved_published_and_deleted_through_the_services(api, workspace, client):
    add = {"workspace": workspace.pk, "slug": "refunds"}
    refused = client.post(url("policy", "add"), {**add, "draft": json.dumps(refunds(counters=[]))})
    assert "rules.0.when: At character 1" in refused.text
    assert client.post(url("policy", "add"), {**add, "draft": json.dumps(REFUNDS)}).status_code == 302
    pk = Policy.objects.get().pk
    publish = {"action": "publish", "_selected_action": pk}
    client.post(url("policy", "changelist"), publish)
    assert api.get("/policies/refunds")["published"] == REFUNDS

    changed = json.dumps(refunds({"window_seconds": 5}))
    assert client.post(url("policy", "change", pk), {"draft": changed}).status_code == 302
    assert "would restart" in client.post(url("policy", "changelist"), publish, follow=True).text
    assert api.get("/policies/refunds")["version"] == 1

    client.post(url("policy", "delete", pk), {"post": "yes"})
    entries = api.results("/audit?entity_type=policy")
    assert [entry["action"] for entry in entries] == ["removed", "changed", "changed", "created"]
    assert {(entry["actor"], entry["via"]) for entry in entries} == {("admin@example.com", "admin")}


def test_a_hold_is_resolved(api, agent, workspace, client):
    form = {"decision_external_id": refund(agent, 9)["id"], "outcome": "success", "reason": "It was paid"}
    assert client.post(url("resolvedhold", "add"), {"workspace": workspace.pk, **form}).status_code == 302
    assert standing(api) == (9, 0)


def test_an_auditor_changes_nothing(api, workspace):
    draft(api, REFUNDS)
    auditor, pk = signed_in(member(workspace, "Auditors")), Policy.objects.get().pk
    assert auditor.get(url("policy", "change", pk)).status_code == 200
    assert auditor.post(url("policy", "change", pk), {"draft": "{}"}).status_code == 403
    auditor.post(url("policy", "changelist"), {"action": "publish", "_selected_action": pk})
    assert api.get("/policies/refunds")["version"] is None


def test_a_clash_over_a_draft_is_shown_once(api, client):
    draft(api, REFUNDS)
    opened = client.get(url("policy", "change", Policy.objects.get().pk))
    draft(api, refunds(name="Theirs"))
    clash = send(client, opened, {"draft": json.dumps(refunds(name="Mine"))})
    assert (clash.status_code, api.get("/policies/refunds")["name"]) == (200, "Theirs")
    assert (send(client, clash).status_code, api.get("/policies/refunds")["name"]) == (302, "Mine")


def test_only_the_draft_that_was_listed_is_published(api, client, django_capture_on_commit_callbacks):
    def publish_from(listed):
        (values,) = (values for _, values in forms_in(listed) if "shown_revision" in values)
        chosen = {"action": "publish", "_selected_action": Policy.objects.get().pk}
        return client.post(url("policy", "changelist"), values | chosen, follow=True)

    draft(api, REFUNDS)
    listed = client.get(url("policy", "changelist"))
    draft(api, refunds(actions=["refund.create refund.void"]))
    refused = publish_from(listed)
    assert "Refunds has changed since the list was shown" in refused.text
    assert api.get("/policies/refunds")["version"] is None
    with django_capture_on_commit_callbacks() as later:
        assert "covers neither" not in publish_from(refused).text  # not while the lock is held
    assert (api.get("/policies/refunds")["version"], later[-1].__name__) == (1, "warn")
