"""Turns providers' responses and agent CLIs' output into usage reports, by passing each document to its reader."""

from collections.abc import Iterator

from runcap_client.cli.agents.claude_code import ClaudeCode
from runcap_client.cli.agents.codex import Codex
from runcap_client.cli.agents.gemini_cli import GeminiCli
from runcap_client.cli.responses import ResponseReader
from runcap_client.states import Json


class Reader:
    def __init__(self, format: str | None) -> None:
        self._format = format
        self._claude_code = ClaudeCode()
        self._agents = (self._claude_code, Codex(), GeminiCli())
        self._responses = ResponseReader()

    def read(self, document: Json) -> Iterator[Json]:
        for agent in self._agents:
            if agent.accepts(document):
                return agent.read(document)
        return map(self._completed, self._responses.read(document))

    def finish(self) -> Iterator[Json]:
        yield from map(self._completed, self._responses.finish())
        for agent in self._agents:
            yield from agent.finish()

    def _completed(self, report: Json) -> Json:
        model = report["model"] or self._claude_code.model
        return report | {"format": self._format or report["format"], "model": model}
