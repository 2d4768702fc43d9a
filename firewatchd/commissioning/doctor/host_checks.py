"""Checks this machine's state directory, clock and ports."""

import errno
import os
import pwd
import shutil
import socket
import tempfile
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from firewatchd.alarms.journal.database import read_events
from firewatchd.commissioning.doctor.check_result import CheckResult
from firewatchd.commissioning.init.file_changes import SERVICE_USER
from firewatchd.config.console import ConsoleConfig
from firewatchd.config.endpoints import ListenerConfig
from firewatchd.config.node import NodeConfig
from firewatchd.core.errors import UserError
from firewatchd.core.system_clock import is_clock_synchronized

MIN_FREE_BYTES = 200 * 10**6


def check_state_directory(config: NodeConfig) -> CheckResult:
    result, directory = CheckResult("state directory"), config.state_dir
    try:
        existing_directory = next(path for path in (directory, *directory.parents) if path.exists())
        tempfile.TemporaryFile(dir=existing_directory).close()
        read_events(directory, limit=1)
        evidence_paths = config.state_paths.evidence_directory.glob("[!.]*.*")
        evidence_bytes = sum(path.stat().st_size for path in evidence_paths)
    except OSError as error:
        result.problems.append(
            f"cannot write {directory} ({error.strerror}). Run doctor with sudo or as the "
            "daemon's user, or set state_dir to a directory that this user owns."
        )
        return result
    except UserError as error:
        result.problems.append(f"{error}.")
        return result
    free_bytes = shutil.disk_usage(existing_directory).free
    state = "writable" if existing_directory == directory else "to be created at the first start"
    result.details.append(f"{directory}, {state}, {free_bytes / 1e9:.1f} GB free")
    if free_bytes < MIN_FREE_BYTES:
        result.problems.append("the disk is nearly full. Free some space, or move state_dir.")
    elif free_bytes + evidence_bytes < config.evidence.max_size + MIN_FREE_BYTES:
        result.warnings.append("evidence could fill this disk. Lower evidence's max_size.")
    if existing_directory == directory:
        _check_owner(result, directory)
    return result


def _check_owner(result: CheckResult, directory: Path) -> None:
    status = directory.stat()
    if status.st_mode & 0o077:
        result.warnings.append(f"other users can read it. Run: chmod 700 {directory}")
    with suppress(KeyError):
        if os.geteuid() == 0 and status.st_uid != pwd.getpwnam(SERVICE_USER).pw_uid:
            result.warnings.append(f"for the service, run: chown -R {SERVICE_USER}: {directory}")


def check_clock(config: NodeConfig) -> CheckResult:
    result = CheckResult("clock", [f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S %Z}"])
    fix = "Run: sudo timedatectl set-ntp true"
    if time.time() < Path(__file__).stat().st_mtime - 86400:
        result.problems.append(f"that is before this software was installed. {fix}")
    elif is_clock_synchronized():
        result.details[0] += ", synchronized"
    elif not config.trust_clock:
        result.warnings.append(f"it is not synchronized, so schedules are ignored. {fix}")
    return result


def check_port(name: str, server: ListenerConfig, is_udp: bool = False) -> CheckResult:
    result = CheckResult(name, [server.listen])
    if isinstance(server, ConsoleConfig) and not server.is_loopback and not server.cert_file:
        result.warnings.append(
            'passwords cross the network unencrypted. Set "cert_file" and "key_file".'
        )
    family = socket.AF_INET6 if ":" in server.host else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_DGRAM if is_udp else socket.SOCK_STREAM) as probe:
            # With SO_REUSEADDR and no listen(), the probe cannot block a starting daemon.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((server.host, server.port))
    except PermissionError:
        result.warnings.append("a port below 1024 needs the systemd unit, or root.")
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            result.warnings.append("the port is in use. Unless this daemon has it, choose another.")
        else:
            result.problems.append(
                f'cannot listen there ({error.strerror}). Set "listen" to an address of this '
                "machine."
            )
    return result
