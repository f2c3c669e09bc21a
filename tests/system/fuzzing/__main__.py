"""Runs schemathesis over every operation of the API, on a throwaway installation.

    python -m tests.system.fuzzing [--examples N] [--seed N] [--boundaries] [OPERATION_ID ...]

It uses the database that RUNCAP_TEST_DATABASE_URL names, or else SQLite.
"""

import argparse
import random
import sys

from django.conf import settings

from tests.environment import POSTGRESQL_URL
from tests.events.receiver import Receiver, serving
from tests.harness import Installation


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.system.fuzzing")
    parser.add_argument("operations", nargs="*", metavar="OPERATION_ID", help="by default, all")
    parser.add_argument("--examples", type=int, default=100, help="random requests for each operation")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--boundaries", action="store_true", help="also tries each field at and past its bounds")
    options = parser.parse_args()

    with Installation(POSTGRESQL_URL) as installation, serving(Receiver()) as receiver:
        installation.environment["RUNCAP_WEBHOOK_ALLOWED_NETWORKS"] = "127.0.0.1"
        installation.load_django()
        settings.ALLOWED_HOSTS.append("testserver")  # some seeds use Django's test client
        from tests.system.fuzzing.campaign import Campaign  # it needs the models

        server = installation.serve("--no-jobs", "--workers", "1")  # with no worker, nothing is ever delivered
        campaign = Campaign(server, receiver.url, options.seed, options.examples, options.boundaries)
        faults = campaign.run(options.operations)
        assert not receiver.connections
        assert "Traceback" not in server.log, server.log
    print(f"Seed {options.seed}: {campaign.summary()}; {faults} faults.")
    return bool(faults)


sys.exit(main())
