from config import environment

# Listed before all others, because they replace templates of Django's own.
ADMIN_APPS = ["apps.backoffice"]

# config.cli sets both variables for `runcap serve --demo`.
DEMO = "" != environment.variable("DEMO_DIR") == environment.variable("DATA_DIR")
if DEMO:
    # Cookies ignore ports, so the usual name would sign people out of a real installation on this machine.
    SESSION_COOKIE_NAME = "runcap_demo_session"
