import threading
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import pytest
from django.conf import settings
from django.utils.module_loading import import_string

from apps.core import jobs

pytestmark = pytest.mark.sqlite


def test_a_lack_of_threads_fails_no_edit_and_no_later_message(db, django_capture_on_commit_callbacks, monkeypatch):
    sent = SimpleQueue()
    monkeypatch.setattr(jobs.celery, "send_task", lambda name, **_: sent.put(name))
    monkeypatch.setattr(jobs, "_sending_threads", threading.BoundedSemaphore(1))

    usual = threading.stack_size(2**60)  # no thread can start
    try:
        with django_capture_on_commit_callbacks(execute=True):
            jobs.send_on_commit("lost")
    finally:
        threading.stack_size(usual)

    with django_capture_on_commit_callbacks(execute=True):
        jobs.send_on_commit("sent")
    assert sent.get(timeout=30) == "sent"


def test_a_task_runs_once_for_each_id_up_to_its_maximum_and_again_after_a_failure(caplog):
    started, may_end = SimpleQueue(), threading.Event()

    @jobs.celery.task(max_running=2, shared=False)
    def slow(id):
        started.put(id)
        may_end.wait(30)
        raise ValueError

    with ThreadPoolExecutor(3) as threads:
        for id, runs in [(1, True), (1, False), (2, True), (3, False)]:
            message = threads.submit(slow.apply, [id])
            assert started.get(timeout=30) == id if runs else message.result(30).successful() and started.empty()
        may_end.set()
    assert [record.exc_info[0] for record in caplog.records if record.levelname == "ERROR"] == [ValueError] * 2
    with ThreadPoolExecutor(1) as threads:
        threads.submit(slow.apply, [1])
    assert started.get_nowait() == 1


def test_everything_on_the_schedule_exists():
    jobs.celery.loader.import_default_modules()
    assert settings.CELERY_BEAT_SCHEDULE.keys() <= jobs.celery.tasks.keys()
    assert all(callable(import_string(name)) for name in settings.SWEEP_FUNCTIONS)
