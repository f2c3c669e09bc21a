from tests.accounts.provider import provider, running_provider  # noqa: F401
