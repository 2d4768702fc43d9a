"""The process that owns the GPU sessions, and batches the requests of all analysis workers.

A CUDA context does not recover from a failure, so this process exits after one. The analysis
workers go on with the CPU, and their next retry starts a new process.
"""

import select
import time
from pathlib import Path

from firewatchd.core.errors import ModelError
from firewatchd.daemon.ipc.channel import Channel
from firewatchd.daemon.ipc.inference_messages import (
    BatchFinished,
    ConnectInference,
    InferenceHeartbeat,
    OpenSession,
    RunBatch,
    SessionKey,
    SessionOpened,
)
from firewatchd.daemon.ipc.worker_messages import ModelsLoading, StopWorker
from firewatchd.inference.backend import InferenceSession
from firewatchd.inference.batching import InferenceRequest, RequestBatcher, run_request_group
from firewatchd.inference.onnx_backend import OnnxBackend
from firewatchd.inference.self_test import run_trial

HEARTBEAT_INTERVAL_SECONDS = 1.0
LOAD_TIMEOUT_SECONDS = 1800
"""TensorRT can take many minutes to build an engine. The CPU monitors the cameras meanwhile."""
IDLE_EXIT_SECONDS = 10.0
"""With no working session, the process exits this long after the last request."""


class InferenceWorker:
    def __init__(self, supervisor: Channel) -> None:
        self._supervisor = supervisor
        self._clients: list[Channel] = []
        self._cache_directory: Path | None = None
        self._sessions: dict[SessionKey, InferenceSession] = {}
        self._open_failures: dict[SessionKey, str] = {}
        self._open_requests: list[tuple[Channel, SessionKey]] = []
        self._batcher = RequestBatcher[Channel]()
        self._heartbeat_at = 0.0
        self._last_open_at = time.monotonic()
        self._is_running = True

    def run(self) -> None:
        while self._is_running:
            wake_at = self._batcher.get_next_deadline() or self._heartbeat_at
            self._receive_messages(max(0.0, wake_at - time.monotonic()))
            self._open_requested_sessions()
            self._run_ready_groups()
            now = time.monotonic()
            if now >= self._heartbeat_at:
                self._heartbeat_at = now + HEARTBEAT_INTERVAL_SECONDS
                self._supervisor.send(InferenceHeartbeat())
                if not self._sessions and now - self._last_open_at > IDLE_EXIT_SECONDS:
                    self._is_running = False

    def _receive_messages(self, timeout_seconds: float) -> None:
        writers = [client for client in self._clients if not client.flush()]
        channels = [self._supervisor, *self._clients]
        for channel in select.select(channels, writers, [], timeout_seconds)[0]:
            try:
                for message in channel.receive():
                    self._handle_message(channel, message)
            except EOFError:
                if channel is self._supervisor:
                    raise
                self._clients.remove(channel)
                channel.close()

    def _handle_message(self, sender: Channel, message: object) -> None:
        match message:
            case StopWorker():
                self._is_running = False
            case ConnectInference(cache_directory):
                self._cache_directory = cache_directory
                self._clients.append(Channel(sender.take_fd(), blocking=False))
            case OpenSession(key):
                self._open_requests.append((sender, key))
            case RunBatch(key, batch) if session := self._sessions.get(key):
                self._batcher.add_request(
                    InferenceRequest(sender, session, batch, time.monotonic())
                )
            case RunBatch():
                sender.send(BatchFinished("the inference process was restarted"))

    def _open_requested_sessions(self) -> None:
        """Answers only when all are open: no session can run while another one loads."""
        for _, key in self._open_requests:  # The list grows during the loop.
            if key not in self._sessions and key not in self._open_failures:
                self._open_session(key)
                self._receive_messages(0)
            self._last_open_at = time.monotonic()
        for client, key in self._open_requests:
            session = self._sessions.get(key)
            client.send(SessionOpened(key, session.info if session else self._open_failures[key]))
        self._open_requests.clear()

    def _open_session(self, key: SessionKey) -> None:
        self._supervisor.send(ModelsLoading(LOAD_TIMEOUT_SECONDS))
        try:
            session = OnnxBackend(key.provider, self._cache_directory).open_session(key.path)
            run_trial(session)  # The first run loads cuDNN, and takes seconds.
            self._sessions[key] = session
        except ModelError as error:
            self._open_failures[key] = str(error)
        self._heartbeat_at = 0.0

    def _run_ready_groups(self) -> None:
        while group := self._batcher.pop_ready_group(time.monotonic(), len(self._clients)):
            try:
                responses = [BatchFinished(outputs) for outputs in run_request_group(group)]
            except ModelError as error:
                responses, self._is_running = [BatchFinished(str(error))] * len(group), False
            for request, response in zip(group, responses, strict=True):
                request.client.send(response)


def run_inference_worker(supervisor: Channel) -> None:
    InferenceWorker(supervisor).run()
