"""Estimates how many cameras this machine can monitor."""

import os
from collections.abc import Sequence
from statistics import fmean

from firewatchd.commissioning.doctor.camera_checks import CameraCpuLoad
from firewatchd.commissioning.doctor.check_result import CheckResult
from firewatchd.config.node import MAX_CAMERAS, NodeConfig

IDLE_CPU_FRACTION = 0.4
"""The CPU that idle cameras may take. The rest verifies candidates. `benchmarks.cameras` prints
the estimate beside the number that the machine holds."""
BASE_BYTES, WORKER_BYTES, CAMERA_BYTES = 250 * 10**6, 100 * 10**6, 25 * 10**6


def check_capacity(config: NodeConfig, loads: Sequence[CameraCpuLoad]) -> CheckResult:
    """Extrapolates from the measured `loads` of one or more of the configured cameras."""
    core_count = os.process_cpu_count() or 1
    worker_count = core_count if config.workers == "auto" else config.workers
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    analysis_load = max(fmean(load.analysis for load in loads), 1e-4)
    total_load = analysis_load + fmean(load.capture for load in loads)
    limits = {
        "CPU": IDLE_CPU_FRACTION * core_count / total_load,
        f"workers: {config.workers}": IDLE_CPU_FRACTION * worker_count / analysis_load,
        "memory": (memory_bytes - BASE_BYTES - worker_count * WORKER_BYTES) / CAMERA_BYTES,
        "the configuration": MAX_CAMERAS,
    }
    limit_name = min(limits, key=limits.__getitem__)
    max_count, camera_count = max(int(limits[limit_name]), 0), len(config.cameras)
    result = CheckResult("capacity")
    result.details += [
        f"about {max_count} cameras like these, limited by {limit_name}; it has {camera_count}",
        f"an idle camera takes {total_load:.1%} of a core, of {core_count}",
    ]
    if camera_count > max_count:
        result.problems.append(
            "too many for this machine. Set a keyframe every 2 s, add substreams, or move some "
            "cameras to a second node."
        )
    return result
