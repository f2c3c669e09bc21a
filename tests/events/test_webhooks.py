import json

import pytest
from standardwebhooks import WebhookVerificationError

from apps.events import attempts, delivery, outbound
from apps.events.models import Delivery, Webhook
from tests.api import Api
from tests.events.steps import deliver, log, release, skip, tried
from tests.people import member, signed_in
from tests.processes import eventually


@pytest.fixture
def webhook(api, receiver):
    return api.create("/webhooks", url=receiver.url)


def test_a_webhook_gets_what_the_feed_has_signed(api, receiver, webhook):
    release(api, payload={"ticket": "Grüße"})
    deliver()
    deliver()
    assert receiver.verified(webhook["secret"]) == api.results("/events") != []
    assert [(each["status"], each["attempts"]) for each in log(api, webhook)] == [("delivered", 1)]
    assert delivery.webhooks_with_work() == []


def test_it_gets_only_its_types_from_its_creation_on_in_order(api, receiver):
    limit = api.limit(0)
    api.start(id="before")
    api.create("/webhooks", url=receiver.url, event_types=["run.skipped"])
    skip(api, 12)
    api.edit(limit, enabled=False)
    release(api)
    deliver()
    assert receiver.run_ids == [f"r{n}" for n in range(12)]


def test_a_failing_receiver_is_retried_under_one_id_and_holds_up_no_other_event(api, receiver, webhook, clock):
    receiver.statuses = [500, 204, 302]
    api.limit(0)
    skip(api, 2)
    for seconds in (0, 0, 1, 4, 1):
        clock.shift(seconds)
        deliver()
    assert receiver.run_ids == ["r0", "r1", "r0", "r0"]
    assert {path for path, *_ in receiver.requests} == {"/hook"}
    assert len({headers["webhook-id"] for _, headers, _ in receiver.requests}) == 2
    assert [attempt["status_code"] for attempt in log(api, webhook)[1]["log"]] == [500, 302, 204]


def test_it_gives_up_in_the_end_and_can_be_sent_again(api, receiver, webhook, clock):
    receiver.status = 503
    release(api)
    for _ in range(15):
        deliver()
        clock.shift(86_400)
    (failed,) = api.results(f"/webhooks/{webhook['id']}/deliveries?status=failed")
    assert (failed["attempts"], failed["next_attempt_at"]) == (11, None)
    receiver.status = 200
    api.post(f"/webhooks/{webhook['id']}/deliveries/{failed['id']}/retry")
    deliver()
    assert log(api, webhook)[0]["status"] == "delivered"


def test_events_wait_while_it_is_off_and_stop_when_it_is_removed(api, receiver, webhook):
    path = f"/webhooks/{webhook['id']}"
    api.limit(0)
    api.patch(path, enabled=False)
    api.start(id="kept")
    deliver()
    assert receiver.run_ids == []
    api.patch(path, enabled=True)
    deliver()
    api.start(id="dropped")
    api.delete(path)
    deliver()
    assert (receiver.run_ids, api.results("/webhooks")) == (["kept"], [])


def test_a_new_secret_replaces_the_old(api, receiver, webhook):
    secret = api.post(f"/webhooks/{webhook['id']}/secret")["secret"]
    api.create(f"/webhooks/{webhook['id']}/test")
    deliver()
    assert [event["type"] for event in receiver.verified(secret)] == ["webhook.test"]
    with pytest.raises(WebhookVerificationError):
        receiver.verified(webhook["secret"])
    assert api.results("/events") == []


def test_secrets_are_in_no_audit_entry_history_or_later_answer(api, receiver, clock):
    webhook = api.create("/webhooks", url=receiver.url.replace("//", "//me:password@") + "/token1")
    path = f"/webhooks/{webhook['id']}"
    api.patch(path, url=f"{receiver.url}/token2")
    clock.shift(1)
    secrets = [webhook["secret"], api.post(f"{path}/secret")["secret"]]
    assert "secret" not in api.get(path)
    api.delete(path)
    trail = api.results("/audit?entity_type=webhook")
    assert [entry["action"] for entry in trail] == ["removed", "changed", "changed", "created"]
    written = json.dumps([trail, list(Webhook.history.values())], default=str)
    assert [word for word in (*secrets, "password", "token1", "token2") if word in written] == []


def test_nobody_receives_what_they_could_not_read(api, workspace, receiver, webhook):
    manager = Api.of(workspace, permissions=["workspace.manage", "run.read"])
    path, theirs = f"/webhooks/{webhook['id']}", f"{receiver.url}/theirs"
    assert manager.create("/webhooks", url=theirs)["event_types"] == ["run.stopping", "run.skipped", "run.expired"]
    receiver.statuses = [500]
    release(api, payload="private")
    deliver()
    retry = f"{path}/deliveries/{log(manager, webhook)[0]['id']}/retry"
    for kind in ("run.released", "decision.answered", "limit.threshold"):
        manager.refused(403, "POST", "/webhooks", {"url": theirs, "event_types": [kind]})
    manager.refused(403, "PATCH", path, {"url": theirs})
    manager.refused(403, "POST", f"{path}/secret")
    manager.refused(403, "POST", retry)
    # Nor by taking over a webhook that has such an event waiting.
    manager.patch(path, url=theirs, event_types=["run.skipped"])
    manager.post(retry)
    deliver()
    assert [path for path, *_ in receiver.requests] == ["/hook"]
    Api.of(workspace, "Services").refused(403, "GET", "/webhooks")


@pytest.mark.parametrize(
    "url",
    ["", "localhost/hook", "ftp://localhost/", "http://", "http://localhost:99999/", "http://localhost/a\r\nb: c"],
)
def test_a_bad_url_is_refused(api, url):
    assert api.refused(400, "POST", "/webhooks", {"url": url})["attr"] == "url"


@pytest.mark.parametrize("host", ["127.0.0.1", "[::ffff:127.0.0.1]"])
def test_an_address_that_is_not_public_is_refused_on_saving(api, receiver, settings, host):
    settings.WEBHOOK_ALLOWED_NETWORKS = []
    error = api.refused(400, "POST", "/webhooks", {"url": receiver.url.replace("127.0.0.1", host)})
    assert "RUNCAP_WEBHOOK_ALLOWED_NETWORKS" in error["detail"]


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST", "2130706433", "0x7f.0.0.1", "127.1"])
def test_however_it_is_named_it_is_never_connected_to(api, receiver, settings, host):
    settings.WEBHOOK_ALLOWED_NETWORKS = []
    assert "not a public address" in tried(api, receiver.url.replace("127.0.0.1", host))
    assert receiver.connections == 0


def test_the_guard_holds_at_each_connection(api, receiver, webhook, settings):
    settings.WEBHOOK_ALLOWED_NETWORKS = []
    release(api)
    deliver()
    assert (log(api, webhook)[0]["attempts"], receiver.connections) == (1, 0)


def test_a_dripping_answer_is_cut_off_and_is_no_success(api, receiver, settings):
    settings.WEBHOOK_TIMEOUT_SECONDS = 0.3
    receiver.status = "drip"
    assert tried(api, receiver.url) == "No answer within 0.3 s."


@pytest.mark.slow
@pytest.mark.sqlite
def test_a_real_worker_is_not_held_up_by_a_receiver_and_loses_nothing_to_a_crash(installation, receiver):
    installation.environment["RUNCAP_WEBHOOK_ALLOWED_NETWORKS"] = "127.0.0.1"
    server = installation.serve("--workers", "1")
    key = installation.new_workspace()
    api = Api(key, server)
    api.workflow()
    webhook = api.create("/webhooks", url=receiver.url)
    slots = api.limit(0, "parallel", "core")
    runs = [api.start(id=name) for name in ("a", "b")]

    receiver.status = "drip"
    api.edit(slots, maximum=1)
    eventually(lambda: receiver.run_ids == ["a"])
    api.edit(slots, maximum=2)  # only the worker acts on this
    eventually(lambda: api.statuses(runs) == ["running", "running"])
    assert log(api, webhook)[-1]["attempts"] == 0  # the first is still under way

    server.process.kill()
    receiver.statuses, receiver.status = [500], 204
    api = Api(key, installation.serve("--workers", "1"))
    eventually(lambda: [each["status"] for each in log(api, webhook)] == ["delivered"] * 2, 60)
    assert {event["data"]["id"] for event in receiver.verified(webhook["secret"])} == {"a", "b"}


def test_a_receiver_that_is_down_costs_one_attempt_a_batch_and_misses_nothing(api, receiver, webhook, clock):
    receiver.status = 503
    api.limit(0)
    skip(api, 20)
    for _ in range(3):
        deliver()
    assert receiver.run_ids == ["r0", "r1", "r2"]
    receiver.status = 204
    clock.shift(1)
    deliver()
    assert sorted(receiver.run_ids[3:]) == sorted(f"r{n}" for n in range(20))


def test_events_that_it_no_longer_takes_hold_up_no_others(api, receiver, webhook):
    receiver.statuses = [503]
    limit = api.limit(0)
    skip(api, 5)
    deliver()
    api.patch(f"/webhooks/{webhook['id']}", event_types=["run.released"])
    api.edit(limit, enabled=False)
    release(api)
    deliver()
    assert [event["type"] for event in receiver.verified(webhook["secret"])] == ["run.skipped", "run.released"]


@pytest.mark.parametrize(("meanwhile", "status"), [("delivered", "delivered"), ("removed", "failed")])
def test_a_late_failure_does_not_bring_a_delivery_back(api, receiver, webhook, clock, meanwhile, status):
    def fail_late():
        if meanwhile == "removed":
            api.delete(f"/webhooks/{webhook['id']}")
        clock.shift(60)
        deliver()  # as another worker would, once the claim has run out
        raise outbound.NotSent("No answer.")

    api.create(f"/webhooks/{webhook['id']}/test")
    attempts.send_batch([attempts.DeliveryAttempt(Delivery.objects.get(), fail_late, 15)])
    assert Delivery.objects.values_list("status", "due_at").get() == (status, None)


def test_a_dead_receivers_events_wait_behind_its_cursor_and_its_pages_say_why(api, workspace, receiver, webhook):
    receiver.status = 503
    api.limit(0)
    skip(api, 3)
    deliver()
    api.start(id="later")
    deliver()
    assert len(log(api, webhook)) == 3
    browser = signed_in(member(workspace, "Admins"))
    assert "Retrying" in browser.get("/w/acme/settings/webhooks/").text
    assert "has not arrived.</strong> Answered 503." in browser.get(f"/w/acme/settings/webhooks/{webhook['id']}/").text
    receiver.status = 204
    deliver()
    assert receiver.run_ids[-1] == "later"
