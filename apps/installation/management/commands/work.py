from typing import Any

from apps.installation.long_running import LongRunningCommand
from config import server


class Command(LongRunningCommand):
    help = "Runs the Celery worker and schedule without the web server. Any number may run at once."

    def handle(self, **_: Any) -> None:
        server.work(on_ready=lambda: print("Runcap is running jobs.", flush=True))
