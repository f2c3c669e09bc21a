"""runcapctl usage and runcapctl flush"""

import io
import logging
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path

from runcap_client.cli.agents.common import is_missing_usage
from runcap_client.cli.documents import documents, lines_of
from runcap_client.cli.output import discard_output
from runcap_client.cli.reports import Reader
from runcap_client.client import Runcap
from runcap_client.errors import ApiError, Conflict
from runcap_client.ids import new_id
from runcap_client.states import Json

logger = logging.getLogger(__package__)


class _Reporter:
    """Goes on after a bad line, so that the usage on the others is not lost."""

    def __init__(self, client: Runcap, options: Namespace) -> None:
        self.run = client.attach(options.run)
        self.options = options
        self.terms = {"provider": options.provider, "service_tier": options.service_tier, "batch": options.batch}
        self.problems = self.reports = 0
        self.has_unknown_history = False

    def log_problem(self, problem: str) -> None:
        self.problems += 1
        logger.error("%s", problem)

    def read(self, lines: Iterable[str]) -> None:
        reader, number = Reader(self.options.format), 0
        for number, document in documents(lines, self.log_problem):
            for report in reader.read(document):
                self.send(number, report)
        for report in reader.finish():
            self.send(number, report)
        if self.has_unknown_history:
            logger.warning(
                "Neither this output nor a session file on this machine shows whether the agent's total includes "
                "earlier invocations. The session's first total in this run is marked as possibly too high."
            )
        if not (self.reports or self.problems):
            self.log_problem(
                "The input has no token counts. It must be a provider's response or an agent's JSON output."
            )

    def send(self, number: int, report: Json) -> None:
        model = self.options.model or report.get("model")
        if report.pop("unknown_tier", False) and not self.options.service_tier:
            report["incomplete"] = True
            logger.warning("The input does not show its service tier, so its cost may be short. Give --service-tier.")
        if self.options.session and report.get("id"):
            report["id"] = "response." + sha256(f"{self.options.session} {report['id']}".encode()).hexdigest()[:32]
        if self.options.session and report.get("session"):
            report["session"] = f"{self.options.session} {report['session']}"[:200]
        if is_missing_usage(report) and not model:
            return
        if report.get("usage") == {}:
            self.log_problem(f"A response that ends by line {number} has no token counts, so it was not counted.")
        elif not report["format"]:
            self.log_problem(f"Line {number}: the usage is in no known format.")
        elif not model and report["format"] != "claude-agent-sdk":
            self.log_problem(f"Line {number} does not name its model. Give it with --model.")
        else:
            try:
                self._deliver(self.terms | report | {"model": model, "step": self.options.step})
                self.reports += not is_missing_usage(report)
                self.has_unknown_history |= bool(report.get("unknown_history"))
            except ValueError:
                self.log_problem(f"Line {number}: the usage has a figure that is not a number.")
            except ApiError as error:
                if error.status not in (400, 413):
                    raise
                self.log_problem(f"Line {number}: {error}")

    def _deliver(self, report: Json) -> None:
        try:
            self.run.send_usage(report | {"id": report.get("id") or new_id()})
        except Conflict as conflict:
            if "`step`" in str(conflict) or "`model`" in str(conflict):
                return  # it was counted before, under other options
            # Its server has given this id to another response too.
            self.run.send_usage(report | {"id": "response." + sha256(repr(report).encode()).hexdigest()[:32]})


def _copied_to_output(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        try:
            sys.stdout.buffer.write(line.encode())
            sys.stdout.buffer.flush()
        except BrokenPipeError:  # whoever reads has seen enough; the usage still counts
            discard_output()
        yield line


def report_usage(client: Runcap, options: Namespace) -> int:
    reporter = _Reporter(client, options)
    # A stop signals the whole pipeline. The agent's last figures come after that, and then the input ends.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        source = io.FileIO(sys.stdin.fileno() if options.file == "-" else Path(options.file))
    except OSError as error:
        logger.error("Cannot read %s: %s.", options.file, error.strerror)
        return os.EX_NOINPUT
    with lines_of(io.BufferedReader(source)) as lines:
        reporter.read(_copied_to_output(lines) if options.tee else lines)
    if reporter.run.state.status != "new" and not options.tee:
        print(f"Run {reporter.run.id} has used {reporter.run.state.tokens:,} tokens.", file=sys.stderr)
    return os.EX_DATAERR if reporter.problems else 0


def flush(client: Runcap, _: Namespace) -> int:
    if left := client.flush():
        logger.error("Runcap would not take %s of the kept requests. They are still kept.", left)
    return os.EX_TEMPFAIL if left else 0
