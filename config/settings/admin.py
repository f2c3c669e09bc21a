from config import environment

# Listed before all others, because they replace templates of Django's own.
ADMIN_APPS = ["unfold.apps.BasicAppConfig", "apps.ui.admin_site.apps.AdminConfig"]

_INDIGO = {
    "50": "#f4f5ff",
    "100": "#eeefff",
    "200": "#d5d7ff",
    "300": "#bbbdff",
    "400": "#a3a6ff",
    "500": "#9194fb",
    "600": "#4f52d9",
    "700": "#4649cf",
    "800": "#3739a3",
    "900": "#2c2e7a",
    "950": "#22233f",
}
_GREY = {
    "50": "#f8f8fa",
    "100": "#ececf1",
    "200": "#e5e5eb",
    "300": "#cfd0d9",
    "400": "#9da0ae",
    "500": "#5d606e",
    "600": "#4b4e5b",
    "700": "#3d404b",
    "800": "#24262d",
    "900": "#111216",
    "950": "#0c0d10",
}
UNFOLD = {
    "SITE_TITLE": "Runcap admin",
    "SITE_HEADER": "Runcap admin",
    "SITE_ICON": "/static/ui/logo.svg",
    "SITE_FAVICONS": [{"rel": "icon", "href": "/static/ui/logo.svg"}],
    "COLORS": {"primary": _INDIGO, "base": _GREY},
    "STYLES": ["/static/ui/admin/admin.css"],
    "SCRIPTS": ["/static/ui/admin/admin.js"],
}

# config.cli sets both variables for `runcap serve --demo`.
DEMO = "" != environment.variable("DEMO_DIR") == environment.variable("DATA_DIR")
if DEMO:
    # Cookies ignore ports, so the usual name would sign people out of a real installation on this machine.
    SESSION_COOKIE_NAME = "runcap_demo_session"
