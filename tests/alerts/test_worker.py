"""A real server and worker, a real SMTP server and real HTTP receivers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from tests.alerts.steps import add
from tests.api import Api
from tests.events.receiver import Receiver, serving
from tests.processes import eventually


def lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_an_alert_arrives_once_despite_a_crowd_a_slow_recipient_and_a_killed_worker(installation, mailbox, receiver):
    installation.environment |= {
        "RUNCAP_WEBHOOK_ALLOWED_NETWORKS": "127.0.0.1",
        "RUNCAP_EMAIL_URL": f"smtp://127.0.0.1:{mailbox.port}",
    }
    server = installation.serve("--workers", "2")
    key = installation.new_workspace()
    api = Api(key, server)
    api.workflow()
    api.limit(100, warning_percent=25, name="Daily")
    run = api.start()
    with serving(Receiver()) as slack, serving(Receiver()) as slow:
        slow.status = "drip"
        stuck = add(api, slow.url)
        webhook = api.create("/webhooks", url=receiver.url, event_types=["limit.threshold"])
        logs = [add(api, "finance@example.com"), add(api, slack.url), f"/webhooks/{webhook['id']}"]

        def statuses():
            return [[each["status"] for each in api.results(f"{log}/deliveries")] for log in logs]

        def arrived():
            return [len(mailbox.messages), len(slack.requests), len(receiver.requests)]

        api.create(f"{stuck}/test")
        eventually(lambda: slow.requests)
        with ThreadPoolExecutor(50) as crowd:
            list(crowd.map(lambda n: api.report(run, 1, f"r{n}"), range(50)))
        eventually(lambda: statuses() == [["delivered"]] * 3)
        assert arrived() == [1, 1, 1]
        assert all(each["status"] == "pending" for each in api.results(f"{stuck}/deliveries"))

        parts = psutil.Process(server.process.pid).children()
        server.process.kill()  # its worker dies with it, in the middle of an attempt at the slow recipient
        eventually(lambda: not any(map(lives, parts)))
        slow.status = 204
        api = Api(key, installation.serve("--workers", "1", "--no-jobs"))
        api.report(run, 50)
        assert statuses()[:2] == [["pending", "delivered"]] * 2

        installation.serve("--workers", "1")
        logs.append(stuck)
        eventually(lambda: statuses() == [["delivered"] * count for count in (2, 2, 2, 3)], 60)
        assert arrived() == [2, 2, 2]
    assert [subject.partition(": ")[2] for subject in mailbox.subjects] == ["Daily has reached 25%", "Daily is full"]
    assert [event["data"]["percent"] for event in receiver.verified(webhook["secret"])] == [25, 100]
