"""What `meter()` does: it meters an SDK's client or a LangChain model."""

from typing import TypeVar

from runcap_client.metering import sdks
from runcap_client.metering.import_hook import when_imported
from runcap_client.metering.settings import Meter

Sdk = TypeVar("Sdk")


def metered(client: Sdk, meter: Meter) -> Sdk:
    if "langchain_core" in sdks.packages_of(client):
        from runcap_client.metering import langchain_models

        return langchain_models.metered(client, meter)  # type: ignore[no-any-return]
    return sdks.metered(client, meter)


def _guard_langchain() -> None:
    from runcap_client.metering import langchain_guard

    langchain_guard.install()


# A program may meter a client first, and only then import LangChain and build a model from that client.
when_imported("langchain_core", _guard_langchain)
