"""What a company puts in the way: a proxy, and a certificate of its own."""

import datetime
import ipaddress
import select
import socket
import socketserver
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from tests.fakes.app import private_key
from tests.fakes.loopback import Answer, Loopback


class Secure(Loopback):
    """Says yes to everything, over TLS with a certificate of its own making."""

    def answer(self, received):
        return Answer(200, {"id": "claude-opus-5-6", "input_tokens": 1, "inputTokens": 1})

    def use_tls(self, folder):
        key = serialization.load_pem_private_key(private_key().encode(), None, unsafe_skip_rsa_key_validation=True)
        name, now = x509.Name.from_rfc4514_string("CN=Test"), datetime.datetime.now(datetime.UTC)
        day, address = datetime.timedelta(days=1), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
            .add_extension(x509.SubjectAlternativeName([address]), critical=False)
            .sign(key, hashes.SHA256())
        )
        self.bundle, key_file = folder / "bundle.pem", folder / "key.pem"
        self.bundle.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
        key_file.write_text(private_key())
        context, accept = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self._server.get_request
        context.load_cert_chain(self.bundle, key_file)

        def accept_tls():
            connection, address = accept()
            return context.wrap_socket(connection, server_side=True), address

        self._server.get_request, self.url = accept_tls, self.url.replace("http:", "https:")


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        target = self.rfile.readline().split()[1].decode()
        while self.rfile.readline().strip():
            pass
        self.server.targets.append(target)
        self.wfile.write(b"HTTP/1.1 %d Scripted\r\n\r\n" % self.server.status)
        if self.server.status == 200:
            with socket.create_connection(("127.0.0.1", int(target.partition(":")[2]))) as far:
                other = {self.request: far, far: self.request}
                while (ready := select.select(list(other), [], [], 2)[0]) and (data := ready[0].recv(65536)):
                    other[ready[0]].sendall(data)
