"""Going back: discarding a draft, restoring a version, and what outlives a policy."""

from apps.console.policies import versions
from apps.policies import definitions
from apps.workspaces import locks
from tests.console.forms import send, submit
from tests.people import member, signed_in
from tests.policies.calls import REFUNDS, draft, publish, refund, refunds, standing

POLICY = "/policies/refunds"


def test_discarding_returns_to_the_version_in_force(api):
    draft(api, REFUNDS)
    api.refused(409, "POST", f"{POLICY}/discard")
    publish(api)
    revision = draft(api, refunds(name="Second thoughts", rules=[]))["revision"]
    assert api.refused(409, "POST", f"{POLICY}/discard", {"revision": revision - 1})["code"] == "stale"
    policy = api.post(f"{POLICY}/discard", revision=revision)
    assert (policy["name"], policy["draft"], policy["has_unpublished_changes"]) == ("Refunds", REFUNDS, False)


def test_restoring_changes_the_draft_and_publishing_it_keeps_the_counts(api, agent):
    refund(agent, 10)
    publish(api, refunds(rules=[]))
    restored = api.post(f"{POLICY}/versions/1/restore")
    assert (restored["draft"], restored["version"], restored["published"]["rules"]) == (REFUNDS, 2, [])
    assert api.post(f"{POLICY}/publish")["version"] == 3
    assert standing(api) == (0, 10)
    api.refused(404, "POST", f"{POLICY}/versions/4/restore")


def test_a_deleted_policys_versions_and_decisions_stay_and_it_can_be_restored(api, agent):
    decision = refund(agent, 10)
    api.delete(POLICY)
    assert [version["policy"] for version in api.results(f"{POLICY}/versions")] == [REFUNDS]
    assert api.results("/decisions?policy=refunds") == [decision]
    restored = api.post(f"{POLICY}/versions/1/restore")
    assert (restored["draft"], restored["published"]) == (REFUNDS, None)


def test_a_slug_and_a_number_name_one_version_for_good(api, agent):
    reviewed = draft(api, refunds(mode="monitor"))["revision"]
    api.delete(POLICY)
    publish(api, refunds(rules=[]))
    versions = api.results(f"{POLICY}/versions")
    assert [(version["version"], len(version["policy"]["rules"])) for version in versions] == [(2, 0), (1, 2)]
    assert draft(api, REFUNDS)["revision"] > reviewed


def test_a_program_can_refuse_to_overwrite_a_draft(api):
    revision = api.expect(201, "PUT", f"{POLICY}?revision=0", REFUNDS)["revision"]
    api.expect(200, "PUT", f"{POLICY}?revision={revision}", refunds(name="Theirs"))
    assert api.refused(409, "PUT", f"{POLICY}?revision={revision}", refunds(name="Mine"))["code"] == "stale"


def test_no_page_checks_a_policy_under_the_lock(api, workspace, monkeypatch):
    client, held = signed_in(member(workspace)), []
    publish(api)
    draft(api, refunds(rules=[]))
    opened = client.get(f"/w/acme{POLICY}/publish/")
    for module, name in [(versions, "warnings_for"), (definitions, "problems_in")]:
        monkeypatch.setattr(module, name, lambda _: held.append(bool(locks._held.get())) or [])
    assert submit(client, f"/w/acme{POLICY}/versions/1/restore/").status_code == 302
    assert send(client, opened).status_code == 409
    assert held == [False]


def test_a_number_that_no_database_can_hold_names_no_version_or_revision(api):
    publish(api)
    huge = "9" * 25
    api.refused(404, "POST", f"{POLICY}/versions/{huge}/restore")
    api.refused(409, "PUT", f"{POLICY}?revision={huge}", REFUNDS)
