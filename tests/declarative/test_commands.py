"""runcapctl export, diff and apply, and the reading of their file."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from runcap_client.cli.yaml_file import YamlFile
from runcap_client.errors import BadFile

CLEAN = """\
projects:
  - slug: no
    name: Café 1e6
limits:
  - &daily
    kind: tokens
    scope: project
    subject: no
    period: day
    maximum: 1e6
    enabled: no
  - <<: *daily
    period: week
    maximum: 20M
  - {kind: cost, scope: workspace, period: month, maximum: 1_250.10}
policies:
  - slug: refunds
    actions: [refund.*]
    counters:
      - {name: all, measure: count, window_seconds: 86_400}
    rules:
      - name: cap
        when: |
          counters.all.projected > 3
        effect: block
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "runcap.yaml"


def read(file, content):
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return YamlFile(str(file)).document


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(file, encoding):
    assert read(file, CLEAN.replace("\n", "\r\n").encode(encoding)) == read(file, CLEAN)


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("limits:\n  - maximum: 1\n    maximum: 2\n", 3, "already given on line 2"),
        ("limits:\n\t- maximum: 1\n", 2, "a tab"),
        ("limits:\n  - kind:\xa0cost\n    maximum: 1\n", 2, "no-break space"),
        ("limits: []\n---\nprojects: []\n", 3, "second document"),
        ("a: b\nwhen: ! attributes.ok\n", 2, "Quote text that begins with !"),
        ("a: b\nactions: [*.create]\n", 2, "not YAML"),
        ("a: b\nc: &loop [*loop]\n", 2, "no anchor"),
        ("a: b\nname: Café\n".encode("cp1252"), 2, "not UTF-8"),
        ("a: b\nname: \x07\n", 2, "control character"),
        ("# nothing\n", 1, "Expected projects"),
        ("a: " + "[" * 5000, 1, "nested"),
        ("a: &n0 x\n" + "".join(f"a{n}: &n{n + 1} [{f'*n{n},' * 99}]\n" for n in range(9)), 5, "larger than 8 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_names_its_line(file, content, line, words):
    with pytest.raises(BadFile, match=f"runcap.yaml, line {line}: .*{words}"):
        read(file, content)


def test_diff_apply_and_export(cluster, apis, file, monkeypatch):
    api = apis[0]

    def runcapctl(*arguments, content=None):
        if content:
            file.write_bytes(content.replace("\n", "\r\n").encode("utf-8-sig"))
        environment = os.environ | {"RUNCAP_URL": cluster.servers[0].url, "RUNCAP_KEY": api.key, "no_proxy": "*"}
        command = [Path(sys.executable).with_name("runcapctl"), *arguments]
        done = subprocess.run(command, env=environment, cwd=file.parent, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout + done.stderr

    before = api.get("/config")
    status, said = runcapctl("apply", file.name, content=CLEAN.replace("20M", "1.500"))
    assert (status, "runcap.yaml, line 14: limits.1.maximum: Does 1.500 mean" in said) == (65, True)
    status, said = runcapctl("diff", file.name, content=CLEAN)
    assert (status, "+ limit project no tokens per week\n    maximum: 20,000,000\n" in said) == (1, True)
    assert api.get("/config") == before

    assert runcapctl("apply", file.name)[0] == 0
    limits = [(limit["subject"], limit["maximum"], limit["enabled"]) for limit in api.results("/limits")]
    assert limits == [("no", 10**6, False), ("no", 20 * 10**6, False), (None, "1250.10", True)]
    more = {"amount": "100", "until": (datetime.now(UTC) + timedelta(days=1)).isoformat(), "reason": "Launch"}
    api.create(f"/limits/{api.results('/limits')[-1]['id']}/increases", **more)
    assert "$1,350.10" in runcapctl("limits")[1]
    exported = runcapctl("export")[1]
    assert "maximum: '1250.10'" in exported
    assert runcapctl("diff", "--prune", file.name, content=exported) == (0, "No changes.\n")

    status, said = runcapctl("apply", file.name, content=CLEAN.replace("86_400", "60"))
    assert (status, "line 19: " in said, "--confirm-restart" in said) == (65, True, True)
    status, said = runcapctl("apply", file.name, "--confirm-restart")
    assert (status, "counters.all.window_seconds: 86,400 -> 60" in said) == (0, True)

    first = CLEAN.replace("    rules:\n", "    rules:\n      - {name: open, when: 'true', effect: allow}\n")
    said = runcapctl("diff", file.name, content=first)[1]
    assert ("rules, in order: cap -> open, cap" in said, "rules.cap" in said) == (True, False)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert r'name: "Caf\xe9 1e6" -> "Tea"' in runcapctl("diff", file.name, content=CLEAN.replace("Café 1e6", "Tea"))[1]
