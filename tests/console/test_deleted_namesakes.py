"""A deleted project or workflow is not taken for a new one with its slug."""

import pytest

from apps.projects.models import Project

HISTORY = "/w/acme/runs/-/history/"


@pytest.fixture
def old_path(api):
    old = Project.objects.get().pk
    api.finish(api.start(id="old", unchecked=True))
    api.delete("/projects/core")
    api.workflow("core/review")
    api.start(id="new", unchecked=True)
    return f"core~{old}"


def test_run_history(admin, api, old_path):
    expected = {
        f"{HISTORY}?project=core": "new",
        f"{HISTORY}?project={old_path}": "old",
        f"{HISTORY}?workflow=core/review": "new",
        f"{HISTORY}?workflow={old_path}/review": "old",
        "/w/acme/projects/core/workflows/review/": "new",
    }
    for url, run in expected.items():
        assert [row.answer.id for row in admin.get(url).context["rows"]] == [run], url
    choices = admin.get(HISTORY).context["filters"].fields["project"].choices
    assert choices[1:] == [("core", "core"), (old_path, "core (deleted)")]
    assert len(api.results("/runs?project=core")) == 2


def test_exceptions(admin, old_path):
    found = admin.get("/w/acme/exceptions/?category=unchecked").context["page"].items
    assert {each.run: each.subject for each in found} == {"old": f"{old_path}/review", "new": "core/review"}
