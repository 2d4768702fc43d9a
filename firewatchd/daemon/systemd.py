"""Sends the daemon's readiness, liveness and status to systemd (sd_notify)."""

import os
import socket
import time
from contextlib import suppress


class SystemdNotifier:
    """Does nothing outside a `Type=notify` unit."""

    def __init__(self) -> None:
        # Removed from the environment, so that no worker can feed the watchdog.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._is_ready = False
        self._status = ""

    def notify_watchdog(self) -> None:
        """Feeds the watchdog. The first call also ends start-up."""
        self._send_message("WATCHDOG=1" if self._is_ready else "READY=1\nWATCHDOG=1")
        self._is_ready = True

    def notify_status(self, text: str) -> None:
        if text != self._status:
            self._status = text
            self._send_message("STATUS=" + " ".join(text.split())[:1000])

    def notify_reloading(self) -> None:
        if self._is_ready:
            self._send_message(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def notify_reloaded(self) -> None:
        if self._is_ready:
            self._send_message("READY=1")

    def notify_stopping(self) -> None:
        self._send_message("STOPPING=1")

    def _send_message(self, message: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
                sender.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
