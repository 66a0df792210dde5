"""The far side of the socket: an HTTP receiver and a mail server, both on loopback."""

import email
import email.policy
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer
from types import SimpleNamespace

import pytest


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        with suppress(ConnectionError):
            self.server.script(self)

    def answer(self, status, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(f"You asked for {self.path}".encode())

    def log_message(self, *_):
        pass


class _MailServer(StreamRequestHandler):
    def handle(self):
        self.say(220)
        for line in self.rfile:
            match line[:4].upper():
                case b"RCPT":
                    self.server.recipients.append(line.decode().partition(":")[2].strip("<>\r\n"))
                    self.say(self.server.recipient_code)
                case b"DATA":
                    self.say(354)
                    data = b"".join(iter(self.rfile.readline, b".\r\n"))
                    self.server.messages.append(email.message_from_bytes(data, policy=email.policy.default))
                    self.say(250)
                case b"QUIT":
                    self.say(221)
                case _:
                    self.say(250)

    def say(self, code):
        self.wfile.write(b"%d Noted\r\n" % code)


@contextmanager
def _serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def _site(settings):
    settings.SITE_URL, settings.EMAIL_HOST = "https://hub.example", ""


@pytest.fixture
def receiver():
    with _serving(ThreadingHTTPServer(("127.0.0.1", 0), _Receiver)) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/services/hush-hush"
        server.requests, server.script = [], lambda request: request.answer(200)
        yield server


@pytest.fixture
def mail_server(_site, settings):
    with _serving(ThreadingTCPServer(("127.0.0.1", 0), _MailServer)) as server:
        server.messages, server.recipients, server.recipient_code = [], [], 250
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = server.server_address
        settings.DEFAULT_FROM_EMAIL = "hub@hub.example"
        yield server
