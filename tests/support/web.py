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
    """A folder with `ca.pem`, and `server.pem`: a key and its certificate for 127.0.0.1.

    `older.pem` is the same without the CA's key identifier, as in older clusters.
    """
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    pem, now = serialization.Encoding.PEM, datetime.now(UTC)
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))

    def certificate(name, holder, *extensions):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={n}") for n in ("Test CA", name))
        period = now - timedelta(days=1), now + timedelta(days=1)
        draft = x509.CertificateBuilder(
            issuer, subject, holder.public_key(), x509.random_serial_number(), *period
        )
        for extension in extensions:
            draft = draft.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return draft.sign(ca_key, hashes.SHA256()).public_bytes(pem)

    folder = tmp_path_factory.mktemp("ca")
    signs = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
    named = x509.SubjectKeyIdentifier.from_public_key(ca_key.public_key())
    issued = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(named)
    ca = certificate("Test CA", ca_key, x509.BasicConstraints(True, 0), signs, named)
    (folder / "ca.pem").write_bytes(ca)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "server.pem").write_bytes(private + certificate("server", key, loopback, issued))
    (folder / "older.pem").write_bytes(private + certificate("server", key, loopback))
    return folder


@contextmanager
def hosting(handler, private_ca=None, certificate="server.pem"):
    """Serves `handler` on loopback, over HTTPS if given a CA, and gives its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if private_ca:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(private_ca / certificate)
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
