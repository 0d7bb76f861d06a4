"""The TLS settings of a client, for calls to extenders and to the API server. They verify as Go's do."""

import contextlib
import os
import re
import ssl
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def client_context(
    *, verify: bool, authority: bytes = b"", key_pair: tuple[bytes, bytes] = (b"", b"")
) -> ssl.SSLContext:
    """Return a context that trusts the CAs in `authority`, or the system's if that is empty.

    `key_pair` is the client's certificate and its key, if it has one. All are PEM, or ValueError is raised.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Any trusted certificate ends a chain, be it a root or not.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority:
        for certificate in _CERTIFICATE.findall(authority):
            with contextlib.suppress(ssl.SSLError):  # one damaged certificate does not spoil a bundle
                context.load_verify_locations(cadata=certificate.decode())
        if not context.cert_store_stats()["x509"]:
            raise ValueError("the CA holds no certificate in PEM")
    else:
        context.load_default_certs()
    if any(key_pair):
        try:
            with _private_file(b"\n".join(key_pair)) as path:
                # Without a password, OpenSSL would prompt for that of an encrypted key.
                context.load_cert_chain(path, password="")
        except ssl.SSLError as error:
            reason = (error.reason or "not PEM, or encrypted").lower().replace("_", " ")
            raise ValueError(f"the client's certificate and key cannot be used: {reason}") from None
    return context


@contextlib.contextmanager
def _private_file(data: bytes) -> Iterator[str]:
    """Yield the path of a file that lasts for the block, since ssl reads a key only from a file."""
    if sys.platform == "linux":  # where the file can stay in memory
        with open(os.memfd_create("key"), "wb") as file:
            file.write(data)
            file.flush()
            yield f"/proc/self/fd/{file.fileno()}"
    else:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "client.pem")
            path.write_bytes(data)
            yield str(path)
