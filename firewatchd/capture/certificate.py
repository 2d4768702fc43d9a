"""Inspects a camera's TLS certificate after FFmpeg, which gives no cause, has rejected it."""

import ipaddress
import socket
import ssl
from typing import Any
from urllib.parse import urlsplit

from firewatchd.capture.stream_config import StreamConfig
from firewatchd.capture.video_stream import StreamReadError

DEFAULT_PORTS = {"rtsps": 322, "https": 443}
MAX_PRIVATE_CA_COUNT = 8
"""A `ca_file` with more certificates is a public bundle, whose CAs sign for anybody's name."""


def find_certificate_name(config: StreamConfig, timeout_seconds: float) -> str | None:
    """Returns the host name to verify in place of the IP address in `config.address`.

    That applies if `config.ca_file` vouches for the certificate and it lists no IP address.
    Returns None if the certificate is not why the connection failed, and raises StreamReadError
    if it is invalid.
    """
    url = urlsplit(config.address)
    host = url.hostname or ""
    context = ssl.create_default_context(cafile=config.ca_file)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    address = host, url.port or DEFAULT_PORTS[config.scheme]
    try:
        context.check_hostname = False
        certificate = _fetch_certificate(context, address, timeout_seconds)
        alternative_names = certificate.get("subjectAltName", ())
        names = [value for kind, value in alternative_names if kind == "DNS"]
        subject = dict(attribute for part in certificate["subject"] for attribute in part)
        names = names or ([subject["commonName"]] if "commonName" in subject else [])
        is_private = config.ca_file and context.cert_store_stats()["x509"] <= MAX_PRIVATE_CA_COUNT
        lists_address = any(kind == "IP Address" for kind, _ in alternative_names)
        if names and is_private and _is_ip_address(host) and not lists_address:
            return str(names[0].replace("*", "camera"))
        context.check_hostname = True
        _fetch_certificate(context, address, timeout_seconds)
    except ssl.SSLCertVerificationError as error:
        raise StreamReadError(
            f"the certificate is rejected ({error.verify_message.rstrip('.')}). "
            'Check the address, and set "ca_file" to the camera\'s certificate or its CA'
        ) from None
    except ssl.SSLError:
        raise StreamReadError("the TLS handshake failed. Check the port and the scheme") from None
    except OSError:
        pass
    return None


def _fetch_certificate(
    context: ssl.SSLContext, address: tuple[str, int], timeout_seconds: float
) -> dict[str, Any]:
    with (
        socket.create_connection(address, timeout_seconds) as connection,
        context.wrap_socket(connection, server_hostname=address[0]) as tls_connection,
    ):
        return tls_connection.getpeercert() or {}


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
