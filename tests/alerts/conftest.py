import pytest

from tests.alerts.mailbox import receiving
from tests.events.conftest import receiver  # noqa: F401


@pytest.fixture
def mailbox(settings):
    with receiving() as mailbox:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_IS_SET_UP, settings.EMAIL_HOST, settings.EMAIL_PORT = True, "127.0.0.1", mailbox.port
        yield mailbox
