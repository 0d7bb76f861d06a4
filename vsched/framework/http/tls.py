"""The TLS settings of a client, for calls to extenders and to the API server."""

import ssl


def client_context(
    *,
    verify: bool,
    ca_file: str | None = None,
    ca_text: str | None = None,
    cert_file: str | None = None,
    key_file: str | None = None,
) -> ssl.SSLContext:
    """Return a context that trusts the given CAs, or the system's if none is given.

    `cert_file` is the client's certificate, and holds its key too unless there is a `key_file`.
    """
    context = ssl.create_default_context(cafile=ca_file, cadata=ca_text)
    # Python 3.13 turns this on, and it refuses certificates that Kubernetes accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if cert_file:
        # Without a password, OpenSSL would prompt for that of an encrypted key.
        context.load_cert_chain(cert_file, key_file, password="")
    return context
