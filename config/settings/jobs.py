"""What runs in the background, how often, and in which process. `config.server` starts the processes."""

from config import environment
from config.settings.admin import DEMO
from config.settings.base import DATA_DIR

# The schedule's process calls these functions itself, every SWEEP_INTERVAL_SECONDS. They make leases and deadlines
# expire, which must not depend on the broker or the worker. Each must be brief.
SWEEP_FUNCTIONS = [
    "apps.runs.tasks.sweep",
]

# The worker runs these Celery tasks. Celery beat, in the schedule's process, sends each every so many seconds.
_TASK_INTERVALS = {
    "apps.events.tasks.deliver_webhooks": 1,
    "apps.alerts.tasks.deliver_alerts": 1,
    "apps.usage.tasks.roll_up": 2,
    "apps.runs.tasks.backfill_overshoots": 10,
    "apps.alerts.tasks.forecast_limits": 300,
    "apps.retention.tasks.prune": 600,
    "apps.retention.tasks.tidy": 3600,
}
if DEMO:
    _TASK_INTERVALS |= {"apps.demo.tasks.send_traffic": 1, "apps.demo.tasks.ask_for_decisions": 15}

CELERY_BEAT_SCHEDULE = {
    # Messages expire, because a worker that was away has no use for all those that it missed.
    task: {"task": task, "schedule": seconds, "options": {"expires": 10 * seconds}}
    for task, seconds in _TASK_INTERVALS.items()
}
CELERY_BEAT_SCHEDULER = "config.scheduler:Scheduler"

CELERY_BROKER_URL = environment.variable("BROKER_URL") or "filesystem://localhost"
if CELERY_BROKER_URL.startswith("filesystem:"):
    CELERY_BROKER_TRANSPORT = "config.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "data_folder_in": str(DATA_DIR / "broker"),
        "data_folder_out": str(DATA_DIR / "broker"),
        "control_folder": str(DATA_DIR / "broker" / "control"),
        "polling_interval": 0.1,
    }
CELERY_BROKER_USE_SSL = environment.broker_tls(CELERY_BROKER_URL)
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_DEFAULT_QUEUE = "runcap"
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
