"""Going back: discarding a draft, restoring a version, and what outlives a policy."""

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
