from typing import Any

from apps.core.commands import RuncapCommand
from config import server


class Command(RuncapCommand):
    help = "Runs the Celery worker and schedule without the web server. Any number may run at once."

    def handle(self, **_: Any) -> None:
        server.work(on_ready=lambda: print("Runcap is running jobs.", flush=True))
