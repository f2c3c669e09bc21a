"""Every form under /w/, with what a person might type into it. A new form fails the tests until it is here."""

from apps.ui.form_views import EditPage, FormPage
from tests.console.world import address, all_routes

# An edit changes one field, and someone else changes another meanwhile.
EDITS = {
    "settings": ({"name": "Renamed"}, {"timezone": "Asia/Tokyo"}),
    "edit_role": ({"name": "Renamed"}, {"permissions": ["audit.read"]}),
    "edit_model": ({"name": "Renamed"}, {"patterns": "other-*"}),
    "project_settings": ({"name": "Renamed"}, {}),
    "workflow_settings": ({"name": "Renamed"}, {"supervisor": "on"}),
    "edit_limit": ({"{row}-maximum": "77"}, {"{row}-mode": "monitor"}),
    "edit_price": ({"input": "$2.00"}, {"output": "$9.00"}),
    "edit_fallback_rate": ({"rate": "$50.00"}, {}),
    "edit_webhook": ({"name": "Renamed"}, {"enabled": []}),
    "edit_alert_recipient": ({"name": "Renamed"}, {"forecasts": []}),
}
TYPED = {
    **{name: mine for name, (mine, _) in EDITS.items()},
    **{name: {"name": "New"} for name in ("add_project", "add_workflow", "add_model", "add_role", "add_key")},
    **{name: {"amount": "5", "reason": "A launch"} for name in ("add_increase", "request_increase")},
    "add_limit": {"new1-maximum": "9M"},
    "add_price": {"model": "{model}", "starts_on": "2027-05-01", "input": "1", "output": "2"},
    "add_webhook": {"url": "https://hooks.invalid/new"},
    "add_alert_threshold": {"percent": "33"},
    "add_alert_recipient": {"address": "finance@example.com"},
    "invite": {"email": "another@example.com"},
    "void_report": {"reason": "A mistake"},
    "decision_resolve": {"outcome": "failure", "reason": "Checked"},
}


def _named(kind):
    return {
        name: arguments
        for route, name, arguments, view in all_routes()
        if route.startswith("w/") and issubclass(view.view_class, kind)
    }


FORMS, EDIT_FORMS = _named(FormPage), _named(EditPage)


def url_of(name, world):
    return address(name, FORMS[name], world)


def filled_in(values, world):
    names = {"row": f"limit{world['limit_id']}", "model": world["model"]}
    return {
        name.format(**names): value.format(**names) if isinstance(value, str) else value
        for name, value in values.items()
    }
