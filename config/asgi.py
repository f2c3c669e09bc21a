import os
from importlib import import_module

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
django.setup()

from apps.installation.asgi.handler import Handler  # noqa: E402 - it needs the apps to be ready

application = Handler()
# Or the first report would load the prices while it holds its workspace's lock.
import_module("apps.prices.catalogue").providers()
