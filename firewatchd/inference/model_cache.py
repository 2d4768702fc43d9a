"""Files derived from a model, under the cache directory. Any of them may be deleted at any time."""

import fcntl
import hashlib
import logging
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from firewatchd.core.atomic_file import make_directory
from firewatchd.core.digests import compute_file_digest
from firewatchd.core.errors import ModelError
from firewatchd.inference.providers import import_onnxruntime

GRAPH_FILE, WEIGHTS_FILE, CHECKSUM_FILE = "model.onnx", "weights.bin", "sha256"
MIN_FREE_BYTES = 10**9
"""Shared weights only save memory, so they must not take space that the journal may need."""

log = logging.getLogger(__name__)


def prepare_cache_directory(parent: Path, model_path: Path, version: str) -> Path | None:
    """Returns a writable directory for this model's content and `version`, or None.

    What was derived from other weights, or with other library versions, is deleted.
    """
    model_directory = parent / model_path.stem
    try:
        key = f"{compute_file_digest(model_path)}-ort{import_onnxruntime().__version__}-{version}"
        make_directory(directory := model_directory / key)
        tempfile.TemporaryFile(dir=directory).close()
        for other in model_directory.iterdir():
            if other != directory:
                shutil.rmtree(other, ignore_errors=True)
    except OSError as error:
        log.warning("cannot write the model cache %s: %s", model_directory, error.strerror)
        return None
    return directory


def prepare_shared_graph(
    cache_directory: Path, model_path: Path, write_graph: Callable[[Path], object]
) -> Path | None:
    """Returns the model's graph, optimized for this CPU, or None if it cannot be cached.

    ONNX Runtime maps its `WEIGHTS_FILE` into memory, so all processes share one copy.
    `write_graph` writes both files, given the graph's path.
    """
    directory = prepare_cache_directory(cache_directory / "cpu", model_path, _describe_cpu())
    if not directory:
        return None
    paths = [directory / name for name in (GRAPH_FILE, WEIGHTS_FILE)]
    with suppress(OSError, ModelError), (directory / CHECKSUM_FILE).open("a+b") as checksum_file:
        fcntl.flock(checksum_file, fcntl.LOCK_EX)
        checksum_file.seek(0)
        with suppress(FileNotFoundError):
            if checksum_file.read() == _compute_checksum(paths):
                return paths[0]
        for path in paths:
            path.unlink(missing_ok=True)  # Another process may have it mapped.
        if shutil.disk_usage(directory).free >= MIN_FREE_BYTES:
            write_graph(paths[0])
            checksum_file.truncate(0)
            checksum_file.write(_compute_checksum(paths))
            return paths[0]
    return None


def _compute_checksum(paths: list[Path]) -> bytes:
    return " ".join(map(compute_file_digest, paths)).encode()


def _describe_cpu() -> str:
    """Returns a key for the instruction sets, which decide the layout of optimized weights."""
    flags = re.findall(r"^(?:flags|Features).*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return "cpu" + hashlib.sha256("".join(flags[:1]).encode()).hexdigest()[:8]
