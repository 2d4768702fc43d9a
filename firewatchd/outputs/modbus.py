"""The Modbus TCP server. It answers reads and, if enabled, writes to the reset coils."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

from pymodbus.constants import ExcCodes
from pymodbus.pdu import ModbusPdu
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from firewatchd.alarms.node_state import NodeState
from firewatchd.config.camera import MAX_MODBUS_ADDRESS
from firewatchd.config.outputs import ModbusConfig
from firewatchd.core.errors import UserError
from firewatchd.outputs.modbus_map import RESET_COIL_BASE, RegisterMap, map_cameras_by_address

RESET_RELEASE_SECONDS = 3.0
"""A coil that is written 1 more often than this counts as held, and resets only once."""
_BIT_READ_FUNCTIONS, _REGISTER_READ_FUNCTIONS, _WRITE_COIL_FUNCTION = (1, 2), (3, 4), 5
_KEEPALIVE_IDLE_SECONDS = 60
"""A silent client is probed after this long, so that dead ones cannot use up the connections."""


class _RoutedRequest(ModbusPdu):
    """Serves a request from `output`, in place of pymodbus's datastore and diagnostics."""

    def __init__(self, request: ModbusPdu, output: ModbusOutput) -> None:
        super().__init__(True, request.dev_id, transaction_id=request.transaction_id)
        self.function_code = request.function_code
        self._request, self._output = request, output

    async def build_response(self, v_get: Any, v_set: Any) -> ModbusPdu:
        if not self._output.supports_function(self.function_code):
            return self._request.respondExp(ExcCodes.ILLEGAL_FUNCTION)
        return await self._request.build_response(self._output.read_values, self._output.write_coil)


class ModbusOutput:
    def __init__(self, node_state: NodeState, config: ModbusConfig) -> None:
        self._node_state, self._config = node_state, config
        self._server: ModbusTcpServer | None = None
        self._started_at = node_state.clock()
        self._coil_writes: dict[int, tuple[bool, float]] = {}
        """The value and time of the last write to each reset coil."""

    async def start(self) -> None:
        server = ModbusTcpServer(
            SimDevice(0, SimData(0, datatype=DataType.REGISTERS)),
            address=(self._config.host, self._config.port),
            trace_pdu=lambda is_response, pdu: pdu if is_response else _RoutedRequest(pdu, self),
        )
        if not await server.listen():
            raise UserError(
                f"Modbus cannot listen on {self._config.listen}. Check that the address is this "
                "machine's, that the port is free, and the permission to use a port below 1024."
            )
        self._server = server
        for listener in cast(asyncio.Server, server.transport).sockets:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_IDLE_SECONDS)

    async def stop(self) -> None:
        if self._server:
            await self._server.shutdown()

    def supports_function(self, function: int) -> bool:
        is_read = function in (*_BIT_READ_FUNCTIONS, *_REGISTER_READ_FUNCTIONS)
        return is_read or (function == _WRITE_COIL_FUNCTION and self._config.reset_coil)

    async def read_values(self, _: int, function: int, start: int, count: int) -> Any:
        """Returns `count` registers or bits from `start`, or an exception code."""
        if function == _WRITE_COIL_FUNCTION:  # The response repeats the value that was written.
            return [self._coil_writes[start][0]]
        register_map = RegisterMap(self._node_state.get_snapshot())
        is_bit_read = function in _BIT_READ_FUNCTIONS
        read_value = register_map.read_bit if is_bit_read else register_map.read_register
        values = [
            False if is_bit_read and self._is_reset_coil(address) else read_value(address)
            for address in range(start, start + count)
        ]
        return ExcCodes.ILLEGAL_ADDRESS if None in values else values

    async def write_coil(
        self, _: int, __: int, coil: int, values: Sequence[int]
    ) -> ExcCodes | None:
        """Resets on a rising edge, so that a PLC that holds a coil cannot clear later alarms."""
        camera_ids = map_cameras_by_address(self._node_state.get_snapshot())
        address = coil - RESET_COIL_BASE
        if address != 0 and address not in camera_ids:
            return ExcCodes.ILLEGAL_ADDRESS
        now = self._node_state.clock()
        # A coil may have been held since before the start.
        previous_value, written_at = self._coil_writes.get(coil, (True, self._started_at))
        self._coil_writes[coil] = bool(values[0]), now
        is_held = previous_value and now - written_at < RESET_RELEASE_SECONDS
        if values[0] and not is_held:
            if self._node_state.has_just_stalled:
                return ExcCodes.DEVICE_BUSY
            with suppress(UserError):  # The rejection is journaled.
                self._node_state.submit_command(camera_ids.get(address), "reset", "modbus")
        return None

    def _is_reset_coil(self, address: int) -> bool:
        return self._config.reset_coil and 0 <= address - RESET_COIL_BASE <= MAX_MODBUS_ADDRESS
