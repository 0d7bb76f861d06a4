"""Certificates for the servers and clients of tests, made with openssl."""

import base64
import ssl
import subprocess
from pathlib import Path
from typing import NamedTuple


class Certificate(NamedTuple):
    """The files of a certificate and of its key."""

    path: Path
    key: Path

    @property
    def data(self):
        return base64.b64encode(self.path.read_bytes()).decode()

    @property
    def key_data(self):
        return base64.b64encode(self.key.read_bytes()).decode()

    def serving(self, clients=None):
        """Return a server's context. With `clients`, which is a CA, it asks for their certificates."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.path, self.key)
        if clients:
            context.load_verify_locations(clients.path)
            context.verify_mode = ssl.CERT_OPTIONAL
        return context


def issue(folder, name, issuer=None, *, hosts=None, is_ca=False):
    """Make a certificate whose common name is `name`. Without an issuer it signs itself."""
    made = Certificate(folder / f"{name}.crt", folder / f"{name}.key")
    command = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-subj", f"/CN={name}", "-addext", f"basicConstraints=critical,CA:{str(is_ca).upper()}"]
    if hosts:
        command += ["-addext", f"subjectAltName={hosts}"]
    if issuer:
        command += ["-CA", issuer.path, "-CAkey", issuer.key]
    subprocess.run([*command, "-out", made.path, "-keyout", made.key], check=True, capture_output=True)
    return made
