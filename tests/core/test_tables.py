import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.runs.enforcement.store import RUNS
from apps.runs.models import Run


@pytest.mark.parametrize("name", ["tokns", "workspace"])
def test_a_new_row_refuses_what_is_not_a_column(name):
    with pytest.raises(TypeError, match=f"Run has no column '{name}'"):
        RUNS.new(**{name: 1})


def test_saving_writes_whichever_columns_changed_and_no_indexed_other(api):
    api.start(), api.start()
    first, second = RUNS.where("true ORDER BY id")
    first.runner, second.lease_seconds = "another", 7
    with CaptureQueriesContext(connection) as queries:
        RUNS.save([first, second])
    assert list(Run.objects.order_by("pk").values_list("runner", "lease_seconds")) == [("another", 3600), ("", 7)]
    assert 'excluded."status"' not in queries[0]["sql"]


def test_a_value_that_is_changed_back_or_in_place_is_saved(api):
    api.start()
    (run,) = RUNS.where("true")
    run.message, run.limits = "Changed", []
    RUNS.save([run])
    run.message = ""
    run.limits.append({"id": 1})
    RUNS.save([run])
    assert Run.objects.values_list("message", "limits").get() == ("", [{"id": 1}])
