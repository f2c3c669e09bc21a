import pytest

from apps.demo.history import make_history
from tests.api import Api


@pytest.mark.sqlite
def test_the_demo_has_each_kind_of_alert_and_a_configuration_that_applies_cleanly(db, clock, settings):
    settings.DEMO = True
    api = Api(make_history().key)
    assert {alert["reason"] for alert in api.results("/alerts?page_size=1000")} == {"threshold", "maximum", "forecast"}
    assert len(api.results("/alert-recipients")) == 2
    assert api.expect(200, "PUT", "/config?prune=true", api.get("/config"))["changes"] == []
