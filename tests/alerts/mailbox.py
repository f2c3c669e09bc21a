"""An SMTP server on loopback."""

import email.policy
import socket
from contextlib import contextmanager

from aiosmtpd.controller import Controller


class Mailbox:
    def __init__(self):
        self.messages, self.envelopes, self.signed_in, self.refusals = [], [], [], []
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            return self.refusals.pop(0)
        self.signed_in.append(session.authenticated)
        self.envelopes.append(envelope.rcpt_tos)
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    @property
    def subjects(self):
        return [message["Subject"].strip() for message in self.messages]


@contextmanager
def receiving(**options):
    mailbox = Mailbox()
    controller = Controller(
        mailbox, "127.0.0.1", mailbox.port, server_hostname="localhost", ready_timeout=30, **options
    )
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
