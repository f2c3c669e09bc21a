"""`runcap` with faults planted in each of its processes. Each one's text quotes all that it can reach."""

import logging
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import django
from celery import shared_task
from django.conf import settings
from django.core.management import execute_from_command_line

os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
django.setup()

from django.contrib.auth.middleware import AuthenticationMiddleware  # noqa: E402
from django.core.handlers.asgi import ASGIRequest  # noqa: E402
from django.db import Error, connection  # noqa: E402
from rest_framework.views import APIView  # noqa: E402

from apps.events.models import Webhook  # noqa: E402
from apps.runs.models import Payload  # noqa: E402

QUOTING = {"postgresql": "SELECT CAST(%s AS integer)", "sqlite": "SELECT json_extract('{}', %s)"}


def fail_in_the_database(text):
    try:
        with connection.cursor() as cursor:
            cursor.execute(QUOTING[connection.vendor], [text])
    except Error as error:
        with Path("quoted.txt").open("a") as quoted:  # what an ordinary log would hold
            print(error, file=quoted)
        logging.getLogger("apps.planted").error("It failed: %s", error)
        logging.getLogger("a.library").error("It failed on %r", text)
        warnings.warn(text, RuntimeWarning, stacklevel=1)
        raise KeyError(text) from error


def before(owner, name, fault):
    method = getattr(owner, name)
    setattr(owner, name, lambda self, first, *rest, **named: fault(first) or method(self, first, *rest, **named))


def fail_in_django(request):
    if request.headers.get("X-Fail") == "in Django":
        with ThreadPoolExecutor() as pool:  # a view for commands is on the event loop
            pool.submit(fail_in_the_database, f"{request.path} {request.body} {request.headers}").result()


def fail_outside_django(scope):
    if (b"x-fail", b"in Granian") in scope["headers"]:
        raise ValueError(f"{scope['path']} {dict(scope['headers']).get(b'authorization', b'').decode()}")


before(APIView, "initial", fail_in_django)
before(AuthenticationMiddleware, "process_request", fail_in_django)
before(ASGIRequest, "__init__", fail_outside_django)


@shared_task(name="planted")
def fail_in_the_worker():
    if payloads := list(Payload.objects.values_list("text")):
        text = str([payloads, *Webhook.objects.values_list("url", "secret")])
        threading.Thread(target=float, args=[text]).start()
        fail_in_the_database(text)


def fail_in_the_sweep():
    fail_in_the_worker.run()


settings.CELERY_BEAT_SCHEDULE["planted"] = {"task": "planted", "schedule": 1}
settings.SWEEP_FUNCTIONS.append("__main__.fail_in_the_sweep")
execute_from_command_line()
