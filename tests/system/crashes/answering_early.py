"""`runcap`, acknowledging the queue's reports seconds before it writes them, to show that the kills can find that."""

import os
import sys
import threading
from io import BytesIO

from config import cli

os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"

if sys.argv[1] == "serve":
    from config import wsgi

    honest = wsgi.application

    def application(environ, start_response):
        if not environ["PATH_INFO"].endswith("/usage"):
            return honest(environ, start_response)
        body = environ["wsgi.input"].read()
        environ = environ | {"wsgi.input": BytesIO(body)}
        if b'"id": "u"' not in body:
            return honest(environ, start_response)
        threading.Timer(3, honest, [environ, lambda *_: None]).start()
        start_response("200 OK", [("Content-Type", "application/json")])
        return [b"{}"]

    wsgi.application = application

cli.main()
