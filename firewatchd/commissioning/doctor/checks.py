"""Tries all that a node depends on. It changes no file and no retained topic."""

import asyncio
from collections.abc import Iterator

from firewatchd.commissioning.doctor import host_checks
from firewatchd.commissioning.doctor.accelerator_checks import check_accelerator
from firewatchd.commissioning.doctor.broker import check_broker
from firewatchd.commissioning.doctor.camera_checks import check_cameras
from firewatchd.commissioning.doctor.capacity import check_capacity
from firewatchd.commissioning.doctor.check_result import CheckResult
from firewatchd.commissioning.doctor.destinations import check_destinations
from firewatchd.config.node import NodeConfig
from firewatchd.inference.model_registry import ModelRegistry


def run_checks(config: NodeConfig, send_notifications: bool = False) -> Iterator[CheckResult]:
    """Yields each result as soon as it is known."""
    yield host_checks.check_state_directory(config)
    yield host_checks.check_clock(config)
    if config.mqtt:
        yield asyncio.run(check_broker(config, config.mqtt))
    yield from check_destinations(config, send_notifications)
    for name, server in (("console", config.console), ("modbus", config.modbus)):
        if server:
            yield host_checks.check_port(name, server)
    if config.bacnet:
        yield host_checks.check_port("bacnet", config.bacnet, is_udp=True)
    # No cache: under sudo it would leave files that the daemon cannot replace.
    models = ModelRegistry(config.model, config.accelerator, self_test=True)
    yield check_accelerator(config, models)
    loads = []
    for result, load in check_cameras(config, models):
        loads += [load] if load else []
        yield result
    if loads:
        yield check_capacity(config, loads)
