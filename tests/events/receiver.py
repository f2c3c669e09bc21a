"""A webhook receiver on loopback."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import standardwebhooks


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server
        receiver.requests.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        status = receiver.statuses.pop(0) if receiver.statuses else receiver.status
        if status == "drip":
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
                while not receiver.closing:
                    self.wfile.write(b".")
                    time.sleep(0.05)
            return
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        for name, value in receiver.headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(b"Wait" if receiver.body == "drip" else receiver.body)
            while receiver.body == "drip" and not receiver.closing:
                self.wfile.write(b".")
                time.sleep(0.05)

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/hook"
        self.requests, self.statuses, self.status, self.body = [], [], 204, b""
        self.headers, self.connections, self.closing = {}, 0, False

    def verify_request(self, *_):
        self.connections += 1
        return True

    def verified(self, secret):
        return [standardwebhooks.Webhook(secret).verify(body, dict(headers)) for _, headers, body in self.requests]

    @property
    def run_ids(self):
        return [json.loads(body)["data"].get("id") for *_, body in self.requests]


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.closing = True
            server.shutdown()
