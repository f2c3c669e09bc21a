from tests.sign_in.provider import provider, running_provider  # noqa: F401
