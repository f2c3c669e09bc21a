"""What the `runcap` command offers, and what it leaves alone."""

import subprocess
import sys
from importlib.metadata import version

import pytest
from django.core.management import CommandError, call_command, get_commands

from config import cli, environment

OFFERED = "account audit backup check key migrate password restore serve usage work workspace"


@pytest.fixture
def runcap(monkeypatch, capsys):
    """Runs it in this process, and gives what it printed or failed with."""

    def run(command):
        monkeypatch.setattr(sys, "argv", ["runcap", *command.split()])
        try:
            cli.main()
        except SystemExit as ending:
            return str(ending)
        return capsys.readouterr().out

    monkeypatch.setattr(environment, "may_create_installation", True)  # so that it is put back
    monkeypatch.setattr(cli.gc, "set_threshold", lambda _: None)
    monkeypatch.setattr("django.setup", lambda: None)
    return run


@pytest.mark.sqlite
def test_of_djangos_commands_only_check_is_offered(runcap):
    offered = runcap("help --commands").split()
    assert set(offered) >= set(OFFERED.split())
    assert {name for name in offered if get_commands()[name] != "apps.installation"} == {"check", "migrate"}
    for name in get_commands().keys() - offered:
        assert "There is no command" in runcap(f"{name} --noreload --noinput")
    assert ("backup" in runcap("--help"), "flush" in runcap("--help")) == (True, False)
    assert runcap("--version") == f"{version('runcap')}\n"


@pytest.mark.sqlite
@pytest.mark.parametrize(
    "command", ["audit verify", "usage rebuild", "backup x", "check", "help", "workspace plan create", "serve --help"]
)
def test_a_command_that_sets_up_nothing_may_create_nothing(command):
    assert not cli._sets_up_an_installation(command.split())


def test_a_check_of_a_mistyped_installation_fails_and_creates_nothing(empty_installation):
    result = empty_installation.run("usage", "verify")
    assert (result.returncode, "There is no installation" in result.stderr) == (1, True)
    assert list(empty_installation.folder.iterdir()) == []


@pytest.mark.sqlite
def test_no_link_is_signed_without_the_servers_key(db, settings, tmp_path):
    settings.DATA_DIR = tmp_path
    with pytest.raises(CommandError, match="secret key"):
        call_command("password", "admin@example.com")


@pytest.mark.sqlite
def test_on_windows_it_says_what_it_needs():
    as_on_windows = "sys.modules.update(fcntl=None, resource=None); from config import cli; sys.platform = 'win32'"
    command = [sys.executable, "-c", f"import sys; {as_on_windows}; cli.main()", "serve", "--demo"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "WSL 2" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
