"""An HTTP server on loopback whose answers a test decides, and a private CA for it."""

import contextlib
import datetime
import http.server
import socket
import ssl
import struct
import threading
from dataclasses import dataclass, field

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@dataclass
class Request:
    method: str
    target: str
    headers: dict  # with names in lower case
    body: bytes
    client_port: int


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    sent_bytes: int | None = None  # of the body, if not all of it is sent; -1 for not even headers
    then: str = "reset"  # or "stall"


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def receive(self, body):
        headers = {name.lower(): value for name, value in self.headers.items()}
        return Request(self.command, self.path, headers, body, self.client_address[1])

    def handle_expect_100(self):
        if answer := self.server.answer_early(self.receive(b"")):
            self.send(answer)
            self.close_connection = True
        return not answer and super().handle_expect_100()

    def serve(self):
        length = int(self.headers.get("Content-Length", 0))
        request = self.receive(self.rfile.read(length))
        if len(request.body) == length:
            self.server.requests.append(request)
            self.send(self.server.answer(request))

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = serve

    def send(self, answer):
        if answer.sent_bytes != -1:
            self.send_response_only(answer.status)
            for name, value in ({"Content-Length": len(answer.body)} | answer.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else answer.body[: answer.sent_bytes])
        if answer.sent_bytes is not None:
            if answer.then == "stall":
                self.server.closing.wait()
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True


class MockServer(http.server.ThreadingHTTPServer):
    """Serves inside a `with`. `answer` takes a Request, and gives an Answer."""

    request_queue_size = 256

    def __init__(self, answer, tls=None):
        # Linux lets go of a port that it chose itself as soon as the socket stops listening.
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(("127.0.0.1", 0))
            super().__init__(probe.getsockname(), Handler)
        self.answer = answer
        self.answer_early = lambda request: None  # in place of "100 Continue"
        self.tls = tls
        self.requests = []
        self.connections = []
        self.closing = threading.Event()

    @property
    def url(self):
        return f"{'https://localhost' if self.tls else 'http://127.0.0.1'}:{self.server_port}"

    def get_request(self):
        connection, address = super().get_request()
        if self.tls:
            connection = self.tls.wrap_socket(connection, True, do_handshake_on_connect=False)
        self.connections.append(connection)
        return connection, address

    def shutdown_request(self, request):
        request.close()

    def handle_error(self, request, client_address):
        with contextlib.suppress(OSError):
            raise

    def hang_up(self):
        for connection in self.connections:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def stop_listening(self):
        """As if it had died; but the port stays its own."""
        self.shutdown()
        self.socket.shutdown(socket.SHUT_RDWR)
        self.hang_up()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
        self.hang_up()


class PrivateAuthority:
    """A certificate authority, whose own certificate is in `file`."""

    def __init__(self, folder, name="Test CA"):
        self.folder = folder
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        self.file = folder / f"{name}.pem"
        self.file.write_bytes(self.sign(self.name, self.key, x509.BasicConstraints(True, 0), 1))

    def sign(self, subject, key, extension, days_left):
        now = datetime.datetime.now(datetime.UTC)
        start, end = (now + datetime.timedelta(days) for days in (-2, days_left))
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(self.name, subject, key.public_key(), serial, start, end)
        certificate = builder.add_extension(extension, True).sign(self.key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM)

    def server_context(self, host="localhost", days_left=1):
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name.from_rfc4514_string("CN=server")
        names = x509.SubjectAlternativeName([x509.DNSName(host)])
        form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
        chain = self.folder / "server.pem"
        chain.write_bytes(
            self.sign(subject, key, names, days_left)
            + key.private_bytes(*form, serialization.NoEncryption())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(chain)
        return context
