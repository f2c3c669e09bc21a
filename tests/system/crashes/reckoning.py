"""Holds what Runcap has stored against the load's record of what it acknowledged."""

from collections import Counter
from datetime import datetime
from itertools import accumulate

from tests.processes import eventually
from tests.system.crashes.load import MOST_SLOTS, require

CUSTOMER_CAP = 200_000  # the Refunds policy's


def same(what, stored, expected):
    wrong = {key: (stored.get(key), expected.get(key)) for key in {*stored, *expected}}
    wrong = {key: pair for key, pair in wrong.items() if pair[0] != pair[1]}
    require(not wrong, f"{len(wrong)} {what} differ (stored, expected): {list(wrong.items())[:5]}")


def reckon(load, installation):
    """For when the load has ended. Only reads, so whatever is still to be done is left to Runcap's own jobs."""
    eventually(lambda: all(run["workflow"] != "open/work" for run in load.api.results("/runs?status=running")), 60)
    runs = list(load.api.everything("/runs"))[::-1]
    same("runs", {run["id"]: {"tokens": run["tokens"], "status": run["status"]} for run in runs}, load.runs)
    check_limits(load, runs)
    check_queue([run for run in runs if run["workflow"] == "queue/work"])
    check_decisions(load)
    check_events(load, runs)
    for subject in ("usage", "audit"):
        verified = installation.run(subject, "verify")
        require(verified.returncode == 0, f"{subject} verify: {verified.stdout}{verified.stderr}")


def check_limits(load, runs):
    started = Counter(run["workflow"] for run in runs if run["status"] != "skipped")
    used = {
        "all tokens": sum(run["tokens"] for run in runs),
        "open executions": started["open/work"],
        "tight tokens": sum(run["tokens"] for run in runs if run["workflow"] == "tight/work"),
        "tight executions": started["tight/work"],
        "slots": 0,
    }
    for name, limit in load.limits.items():
        maximums = load.maximums[name]
        expected = {"used": used[name], "reserved": 0, "maximum": maximums[-1]}
        standing = load.api.standing(limit)
        same(f"figures of {name}", {figure: standing[figure] for figure in expected}, expected)
        require(used[name] <= maximums[-1], f"{name} passed its cap")
        entries = list(load.api.everything(f"/audit?entity_type=usage_limit&entity_id={limit['id']}"))[::-1]
        audited = [entry["after"]["maximum"] for entry in entries]
        same(f"audit entries of {name}", dict(enumerate(audited)), dict(enumerate(maximums)))


def check_queue(runs):
    starts = [datetime.fromisoformat(run["started_at"]) for run in runs]
    require(starts == sorted(starts), "runs did not start in order of arrival")
    changes = [(start, 1) for start in starts] + [(datetime.fromisoformat(run["finished_at"]), -1) for run in runs]
    require(max(accumulate(change for _, change in sorted(changes))) <= MOST_SLOTS, "a run started without a slot")


def check_decisions(load):
    same("decisions", {each["id"]: each["state"] for each in load.api.everything("/decisions")}, load.decisions)
    expected, taken = Counter(), Counter()
    for customer, figure, amount in load.refunds:
        expected[customer, figure] += amount
        taken[customer] += amount
    groups = list(load.api.everything("/policies/refunds/counters/refunded"))
    stored = {(each["group"]["customer"], figure): each[figure] for each in groups for figure in ("settled", "held")}
    same("counters", +Counter(stored), expected)
    require(max(taken.values()) <= CUSTOMER_CAP, "a customer's cap was passed")


def check_events(load, runs):
    """Those read through the crashes are those that are stored, and are one for each change."""
    while load.follow_events():
        pass
    same("events", dict(enumerate(load.api.everything("/events"))), dict(enumerate(load.events)))
    announced = Counter((each["data"]["id"], each["type"]) for each in load.events if each["type"].startswith("run."))
    expected = Counter()
    for run in runs:
        # One that was held and released in a single transaction has the same two times as one that never waited.
        waited = run["started_at"] != run["created_at"] or announced[run["id"], "run.released"] > 0
        expected[run["id"], "run.released"] = run["workflow"] == "queue/work" and waited
        expected[run["id"], "run.skipped"] = run["status"] == "skipped"
        expected[run["id"], "run.stopping"] = run["reason"] == "stopped_by_limit"
        expected[run["id"], "run.expired"] = run["reason"] == "lease_expired"
    same("counts of events", announced, +expected)
