"""The TLS settings of outgoing connections."""

import ssl
from pathlib import Path


def create_client_context(ca_file: Path | None, verify: bool) -> ssl.SSLContext:
    """Returns a context that trusts `ca_file`, or the system's CAs if it is None."""
    context = ssl.create_default_context(cafile=ca_file)
    # Strict mode refuses a CA without keyUsage, which `openssl req -x509` does not add. The chain,
    # the validity period and the host name are still verified.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
