from collections import Counter

from tests.threads import at_once


def burst_of_triggers(apis, kind="parallel"):
    limit = apis[0].limit(10, kind, "core")
    statuses = Counter(run["status"] for run in at_once(apis, 200, lambda api, _: api.start()))
    return statuses, apis[1].used(limit)
