from apps.core import clock
from apps.core.jobs import log_failures
from apps.policies.enforcement import lifecycle
from apps.policies.enforcement.book import Book
from apps.policies.models import Decision
from apps.workspaces.locks import locked

_MOST_AT_ONCE = 1000


def expire_decisions() -> None:
    """Runs in the schedule's process. No answer depends on it, but it sends the events on time."""
    overdue = Decision.objects.filter(due_at__lte=clock.now())
    for workspace_id in list(overdue.values_list("workspace_id", flat=True).distinct()):
        with log_failures(f"expire the decisions of workspace {workspace_id}"):
            _expire_some(workspace_id)


def _expire_some(workspace_id: int) -> None:
    """The rest wait for the next second, since the runs' sweep shares this thread."""
    with locked(workspace_id) as lock:
        book = Book(lock)
        lifecycle.expire(book, book.overdue(_MOST_AT_ONCE))
        book.flush()
