from tests.conftest import receiver  # noqa: F401 - tests/alerts imports it from here
