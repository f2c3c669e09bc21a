"""runcapctl"""

import json
import logging
import math
import os
import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pkgutil import resolve_name
from typing import Any, get_args

from runcap_metering.formats import Format

from runcap_client.cli import tables
from runcap_client.cli.output import discard_output
from runcap_client.client import Runcap
from runcap_client.errors import ApiError, BadFile, Busy, Conflict, RuncapError, Skipped, Unreachable, WaitTimeout
from runcap_client.runs import LEASE_SECONDS

logger = logging.getLogger(__package__)


def main() -> int:
    logging.basicConfig(format="runcapctl: %(message)s")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    options = _parse(sys.argv[1:])
    try:
        return int(resolve_name(f"{__package__}.{options.action}")(Runcap(), options))
    except RuncapError as error:
        logger.error("%s", error)
        return _exit_status(error)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as after `| head`
        discard_output()
        return 128 + signal.SIGPIPE


def _exit_status(error: RuncapError) -> int:
    if isinstance(error, Skipped | WaitTimeout | Conflict):
        return os.EX_TEMPFAIL
    if isinstance(error, Unreachable | Busy) or (isinstance(error, ApiError) and error.status >= 500):
        return os.EX_UNAVAILABLE
    return os.EX_DATAERR if isinstance(error, BadFile) else os.EX_CONFIG


def _parse(arguments: list[str]) -> Namespace:
    parser = _parser()
    # What follows `--` is the command's own, whatever it looks like.
    split = arguments.index("--") if "--" in arguments and arguments[0] == "run" else len(arguments)
    options, unknown = parser.parse_known_args(arguments[:split])
    options.command = arguments[split + 1 :]
    if options.name == "run" and not options.command:
        parser.error("put the command after --, as in: runcapctl run core/review -- ./review.sh")
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return options


def _parser() -> ArgumentParser:
    parser = ArgumentParser("runcapctl", description="Talks to the Runcap at RUNCAP_URL, with the key in RUNCAP_KEY.")
    commands = parser.add_subparsers(dest="name", required=True, metavar="COMMAND")

    def command(name: str, action: str, summary: str, **more: Any) -> ArgumentParser:
        """The action is given by name, so that no command waits for another's imports."""
        subparser = commands.add_parser(name, help=summary, description=summary, **more)
        subparser.set_defaults(action=action)
        return subparser

    synopsis = "runcapctl run [OPTIONS] PROJECT/WORKFLOW -- COMMAND..."
    run = command("run", "run:run_command", "Run a program when the limits allow it.", usage=synopsis)
    run.add_argument("workflow", metavar="PROJECT/WORKFLOW")
    run.add_argument("--id", help="the run's id; a second command with the same id does not run")
    run.add_argument("--payload", type=_json, metavar="JSON", help="what triggered it, to keep with the run")
    run.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="give up after waiting this long for a slot")
    run.add_argument(
        "--kill-after", type=_seconds, default=300, metavar="SECONDS", help="on a stop, SIGKILL before the deadline"
    )
    run.add_argument("--lease", type=int, default=LEASE_SECONDS, metavar="SECONDS", help="default: %(default)s")

    usage = command(
        "usage", "usage:report_usage", "Report the tokens in a provider's response or an agent's JSON output."
    )
    usage.add_argument("file", nargs="?", default="-", metavar="FILE", help="default: standard input")
    usage.add_argument("--format", choices=get_args(Format), help="default: told from the fields")
    usage.add_argument("--model", help="default: the one that the input names")
    usage.add_argument("--provider", help="whose prices apply, such as groq; default: the model's maker")
    usage.add_argument("--service-tier", help="such as priority; default: the one that the input names")
    usage.add_argument("--batch", action="store_true", help="the calls were in a batch; default: told from the lines")
    usage.add_argument("--step", help="a name for this part of the run")
    usage.add_argument("--session", help="counts this input apart from others that have the same session id")
    usage.add_argument("--run", metavar="ID", help="default: RUNCAP_RUN")
    usage.add_argument("--tee", action="store_true", help="copy the input to standard output")

    limits = command("limits", "tables:list_limits", "List the limits and how much of each is used.")
    runs = command("runs", "tables:list_runs", "List runs, newest first.")
    runs.add_argument("-n", "--most", type=_count, default=50, metavar="N", help="default: %(default)s")
    for listing, filters in ((limits, tables.LIMIT_FILTERS), (runs, tables.RUN_FILTERS)):
        listing.add_argument("--json", action="store_true")
        for name in filters:
            listing.add_argument(f"--{name}")

    command("export", "config:export", "Print the workspace's configuration as YAML.")
    diff = command("diff", "config:diff", "Show what applying a file would change. Exits 1 if anything.")
    apply = command("apply", "config:apply", "Make the workspace match a file, all or nothing.")
    for comparing in (diff, apply):
        comparing.add_argument("file", metavar="FILE")
        comparing.add_argument("--prune", action="store_true", help="remove what the file's lists leave out")
    apply.add_argument("--confirm-restart", action="store_true", help="let policies' counters restart at zero")

    command("flush", "usage:flush", "Deliver the runs and usage that an outage left on this machine.")
    return parser


def _json(text: str) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise ArgumentTypeError(f"not JSON: {error}") from None
    return value


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise ArgumentTypeError(f"{text!r} is not a number of seconds")
    return seconds


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return min(int(text), sys.maxsize)
