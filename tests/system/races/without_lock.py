"""`runcap` with the workspace's lock taken out, to show that the race tests can fail."""

import itertools
import os
import sys
import time

import django
from django.core.management import execute_from_command_line

os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
django.setup()

from apps.core.tables import Table  # noqa: E402
from apps.workspaces import locks  # noqa: E402
from config.sqlite import base  # noqa: E402

if sys.argv[1] == "serve":
    locks.LOCKING_READ["postgresql"] = locks.LOCKING_READ["postgresql"].removesuffix(" FOR UPDATE")
    base._acquire_write_lock = lambda path, timeout: None
    base.DatabaseWrapper._start_transaction_under_autocommit = lambda self: None

    # Ids come from the locked row. Were they to collide, the races would end in errors and not in overspending.
    counter = itertools.count()
    locks.Lock.next_id = lambda lock: locks.first_id(lock.workspace_id) + (next(counter) + 1) * 2**22 + os.getpid()

    # A pause between reading and writing, so that the processes overlap however the machine schedules them.
    receive = Table._receive

    def receive_and_pause(*arguments):
        receive(*arguments)
        time.sleep(0.02)

    Table._receive = receive_and_pause

execute_from_command_line()
