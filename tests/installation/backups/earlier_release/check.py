"""What must hold once the archives are opened. It runs in a process of that installation, on a clock of its own."""

import json
from datetime import timedelta
from pathlib import Path

import time_machine
from django.conf import settings
from django.core.management import call_command
from django.utils.module_loading import import_string

from apps.core import clock as runcap_clock
from tests.api import Api
from tests.installation.backups.earlier_release.fill import MOMENT
from tests.policies import calls

QUEUE = [{"id": id} for id in ("waits-z", "waits-a", "waits-m", "waits-b")]


def expect(actual, expected):
    assert actual == expected, f"{actual!r} is not {expected!r}"


def expect_all_of(earlier, now, where):
    """Later releases may add fields."""
    if isinstance(earlier, dict):
        for name, value in earlier.items():
            expect_all_of(value, now[name], f"{where}.{name}")
    elif isinstance(earlier, list):
        for number, pair in enumerate(zip(earlier, now, strict=True)):
            expect_all_of(*pair, f"{where}[{number}]")
    else:
        expect({where: now}, {where: earlier})


def verify():
    call_command("usage", "verify")
    call_command("audit", "verify")


def check(answers_path):
    stored = json.loads(Path(answers_path).read_text())
    settings.ALLOWED_HOSTS.append("testserver")
    runcap_clock.MOST_DRIFT = timedelta.max  # PostgreSQL's clock cannot be set
    api = Api(stored["key"])
    with time_machine.travel(MOMENT, tick=False) as clock:

        def sweep_at(**since):
            clock.move_to(MOMENT + timedelta(**since))
            for name in settings.SWEEP_FUNCTIONS:
                import_string(name)()

        verify()
        for path, answer in stored["answers"].items():
            expect_all_of(answer, api.results(path), path)
        work_goes_on(api, sweep_at)
        verify()


def work_goes_on(api, sweep_at):
    limits = {limit["name"]: limit for limit in api.results("/limits")}

    def figures(name):
        standing = api.standing(limits[name])
        return standing["used"], standing["reserved"], standing["effective_maximum"]

    def running():
        return [run["id"] for run in QUEUE if api.run(run)["status"] == "running"]

    def state(id):
        return api.get(f"/decisions/{id}")["state"]

    # The increase gives a second slot, and the queue takes each free one in its order.
    expect((figures("slots"), running()), ((2, 0, 2), []))
    expect(api.start(id="new", lease_seconds=86_400)["queue_position"], 5)
    api.finish({"id": "running"})
    expect(running(), ["waits-z"])
    expect(api.run(QUEUE[0])["payload"], {"for": "waits-z"})
    (request,) = api.results("/increases?status=requested")
    api.post(f"/increases/{request['id']}/approval", approve=True)
    sweep_at(seconds=1)
    expect(running(), ["waits-z", "waits-a"])

    # Only the increase lets this run go on. A repeated report counts once, and a new one settles its reservation.
    writer = {"id": "writer"}
    expect(figures("tokens"), (1100, 300, 1500))
    expect(api.report(writer, 1100, "c1", "gpt-4o")["tokens"], 1100)
    expect(api.report(writer, 40, "settles", "gpt-4o")["directive"], "go")
    expect(figures("tokens"), (1140, 200, 1500))

    expect(calls.standing(api), (1, 130_320))
    calls.report(api, {"id": "pending"})
    calls.answer(api, {"id": "to-approve"})
    calls.report(api, {"id": "to-approve"})
    expect(calls.standing(api), (60_021, 70_300))

    sweep_at(minutes=4, seconds=59)
    expect((state("unclaimed"), running()), ("authorized", ["waits-z", "waits-a"]))
    sweep_at(minutes=5)  # the time to claim a decision, and to stop a run
    expect((state("unclaimed"), calls.standing(api)), ("expired", (60_021, 70_000)))
    expect((api.run({"id": "stopping"})["status"], running()), ("failed", ["waits-z", "waits-a", "waits-m"]))

    sweep_at(minutes=15)  # a reservation that was never reported counts at its estimate
    expect((figures("tokens"), api.run(writer)["status"]), ((1340, 0, 1500), "running"))
    sweep_at(hours=2)
    sweep_at(hours=2, minutes=10)  # the increase is ended once the clock has stood
    expect((figures("tokens"), api.run(writer)["status"]), ((1340, 0, 1000), "stopping"))
    sweep_at(hours=24)  # nobody answered, and what was settled leaves the counter's window a second later
    expect((state("unanswered"), calls.standing(api)[1]), ("expired", 0))
    sweep_at(hours=24, seconds=1)
    expect(calls.standing(api), (0, 0))
