import threading
from queue import SimpleQueue

from apps.core import jobs


def test_a_lack_of_threads_fails_no_edit_and_stops_no_later_nudge(db, django_capture_on_commit_callbacks, monkeypatch):
    sent = SimpleQueue()
    monkeypatch.setattr(jobs.celery, "send_task", lambda name, **_: sent.put(name))
    monkeypatch.setattr(jobs, "_nudgers", threading.BoundedSemaphore(1))

    usual = threading.stack_size(2**60)  # no thread can start
    try:
        with django_capture_on_commit_callbacks(execute=True):
            jobs.nudge("lost")
    finally:
        threading.stack_size(usual)

    with django_capture_on_commit_callbacks(execute=True):
        jobs.nudge("sent")
    assert sent.get(timeout=30) == "sent"
