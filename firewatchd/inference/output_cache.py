"""Stores model outputs on disk, so that repeated offline runs compute each input once."""

import hashlib
import pickle
import sqlite3
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from firewatchd.core.digests import compute_file_digest
from firewatchd.inference.backend import InferenceSession, ModelInfo, Tensor
from firewatchd.inference.onnx_backend import OnnxBackend

LOCK_TIMEOUT_SECONDS = 600


class CachingSession:
    """An `InferenceSession` that keys each row of a batch by its digest. Thread-safe."""

    def __init__(self, session: InferenceSession, database_path: Path) -> None:
        self._session, self._lock = session, threading.Lock()
        self._database = sqlite3.connect(
            database_path, timeout=LOCK_TIMEOUT_SECONDS, autocommit=True, check_same_thread=False
        )
        self._database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS outputs (digest BLOB PRIMARY KEY, tensors BLOB)"
        )

    @property
    def info(self) -> ModelInfo:
        return self._session.info

    def run_batch(self, batch: Tensor) -> list[Tensor]:
        rows = [self._run_row(row) for row in batch]
        return [np.concatenate(parts) for parts in zip(*rows, strict=True)]

    def _run_row(self, row: Tensor) -> list[Tensor]:
        digest = hashlib.sha256(repr(row.shape).encode() + row.tobytes()).digest()
        with self._lock:
            query = "SELECT tensors FROM outputs WHERE digest = ?"
            stored = self._database.execute(query, [digest]).fetchone()
        if stored:
            return pickle.loads(stored[0])
        outputs = self._session.run_batch(row[None])
        with self._lock:
            self._database.execute(
                "INSERT OR IGNORE INTO outputs VALUES (?, ?)", [digest, pickle.dumps(outputs)]
            )
        return outputs


@dataclass(frozen=True, slots=True)
class CachingBackend:
    """An `InferenceBackend` on the CPU, with one database in `directory` for each model file."""

    directory: Path
    provider: str = "cpu"

    def open_session(self, path: Path) -> CachingSession:
        session = OnnxBackend(self.provider).open_session(path)
        self.directory.mkdir(parents=True, exist_ok=True)
        database_name = f"{path.stem}-{compute_file_digest(path)}.sqlite"
        return CachingSession(session, self.directory / database_name)
