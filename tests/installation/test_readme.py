import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.tools import require_programs

ROOT = Path(__file__).resolve().parents[2]


def test_the_readme_leads_to_a_refused_run(cluster):
    require_programs("curl")
    script = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    script = script.replace(".venv/bin/runcap", shlex.join(cluster.program))
    script = script.replace("http://127.0.0.1:8000", cluster.servers[0].url).replace("acme", "from-the-readme")
    done = subprocess.run(["sh", "-ec", script], env=cluster.environment, capture_output=True, text=True, check=True)
    assert re.findall(r'"directive":"(\w+)"', done.stdout) == ["go", "stop"]
    assert "1 of 1 execution today" in done.stdout


def anchors(page):
    """The ids that GitHub gives to the page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.sqlite
def test_every_link_in_the_manual_leads_somewhere():
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)
