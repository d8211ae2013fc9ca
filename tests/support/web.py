"""Small web servers in the test's own process, and a private CA for them."""

import http.client
import ipaddress
import ssl
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture(scope="session")
def private_ca(tmp_path_factory):
    """A folder with `ca.pem`, and `server.pem`: a key and its certificate for 127.0.0.1."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    pem, now = serialization.Encoding.PEM, datetime.now(UTC)
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))

    def certificate(name, holder, extension):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={n}") for n in ("Test CA", name))
        period = now - timedelta(days=1), now + timedelta(days=1)
        draft = x509.CertificateBuilder(
            issuer, subject, holder.public_key(), x509.random_serial_number(), *period
        )
        return draft.add_extension(extension, False).sign(ca_key, hashes.SHA256()).public_bytes(pem)

    folder = tmp_path_factory.mktemp("ca")
    (folder / "ca.pem").write_bytes(certificate("Test CA", ca_key, x509.BasicConstraints(True, 0)))
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "server.pem").write_bytes(private + certificate("server", key, loopback))
    return folder


@contextmanager
def hosting(handler, private_ca=None):
    """Serves `handler` on loopback, over HTTPS if given a CA, and gives its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if private_ca:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(private_ca / "server.pem")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"{'https' if private_ca else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def answering(status, body=""):
    """A handler that gives every request the same answer."""

    class Constant(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(body.encode())

        do_GET = do_POST = answer

    return Constant


def gateway(url, token=None):
    """A handler that passes requests on to the loopback server at `url`, if they bear `token`."""

    class Gateway(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if token and self.headers.get("Authorization") != f"Bearer {token}":
                self.send_error(401)
                return
            upstream = http.client.HTTPConnection(url.removeprefix("http://"))
            upstream.request(self.command, self.path, body, dict(self.headers))
            answer = upstream.getresponse()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.read())
            upstream.close()

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    return Gateway
