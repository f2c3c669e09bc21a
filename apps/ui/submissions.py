"""A form that is sent twice, by a double click, a reload or a retry, is acted on once."""

from collections.abc import Callable
from datetime import datetime, timedelta

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect

from apps.core import clock
from apps.ui.confirming import digest
from apps.ui.forms import beside_the_button
from apps.ui.models import Submission

_REMEMBERED_FOR = timedelta(days=14)  # as long as a session
_SECRET_AT = "secret_at"


def shows_a_secret(response: HttpResponseBase, kept_at: str) -> HttpResponseBase:
    """Marks an answer that succeeded without redirecting. Sending its form again leads to `kept_at`."""
    setattr(response, _SECRET_AT, kept_at)
    return response


def once(request: HttpRequest, act: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    """Remembers the form in the same transaction as its change, if `act` redirects or `shows_a_secret`.

    Django masks the CSRF token anew for each page that it renders, so the token tells one form from the next.
    """
    if not (token := request.POST.get("csrfmiddlewaretoken")):
        return act()
    key, content = digest((token, request.path)), digest(sorted(request.POST.lists()))
    with transaction.atomic():
        # A second request waits here, on the row's key, until the first has committed.
        submission, is_new = Submission.objects.get_or_create(key=key, defaults={"at": clock.now(), "content": content})
        if not is_new:
            return _not_again(request, submission, is_changed=submission.content != content)
        response = act()
        if location := response.headers.get("Location") or getattr(response, _SECRET_AT, ""):
            Submission.objects.filter(key=key).update(location=location, showed_a_secret=hasattr(response, _SECRET_AT))
        else:
            submission.delete()
    return response


def _not_again(request: HttpRequest, first: Submission, *, is_changed: bool) -> HttpResponseBase:
    if is_changed:
        said = "This form had already been sent with other values, and those were saved. These were not."
        if "HX-Request" in request.headers:  # the form stays, with what was typed
            return beside_the_button(f"{said} Open it again to go on.", 409)
        messages.warning(request, said)
    else:
        messages.info(request, "That form had already been sent, so it was not done a second time.")
    if first.showed_a_secret:
        messages.warning(request, "Its secret cannot be shown again. If you did not copy it, revoke or replace it.")
    return HttpResponseRedirect(first.location)


def forget_old_submissions(now: datetime) -> None:
    Submission.objects.filter(at__lt=now - _REMEMBERED_FOR).delete()
