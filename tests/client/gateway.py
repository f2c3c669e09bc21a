"""A gateway on loopback stands between the client and a real Runcap, and fails in the ways that networks do."""

import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STATUSES = {"busy": 503, "unavailable": 503, "error": 500, "request_timeout": 408}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        gateway = self.server
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:  # its sender has exited
            return
        path = self.path.removeprefix("/api/v1")
        fault = gateway.faults.pop(0) if gateway.faults else gateway.fault
        if callable(fault):
            fault = fault(path, body)
        if fault in STATUSES:
            problem = {"code": fault, "detail": fault, "attr": None}
            self.answer(STATUSES[fault], json.dumps({"errors": [problem]}).encode())
        elif fault == "bad gateway":
            self.answer(502, b"<html>")
        elif fault == "too large":
            self.answer(413, b"<html>")
        elif fault != "down":
            gateway.passed.append((path, json.loads(body or "{}")))
            response = gateway.upstream.request(self.command, path, content=body)
            if fault != "answer lost":
                self.answer(response.status_code, response.content, response.headers.get("Retry-After", "0"))

    do_GET = do_POST

    def answer(self, status, content, retry_after="0"):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Retry-After", retry_after)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


class Gateway(ThreadingHTTPServer):
    """Each request meets the next of `faults`, or else `fault`. A function of the path and body may choose one."""

    request_queue_size = 256

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream, self.faults, self.fault, self.passed = upstream, [], None, []

    def batches(self):
        return [body["commands"] for path, body in self.passed if path == "/batch"]
