"""Checks that the models load and pass their self-tests, and why a GPU is not in use."""

import grp
import os
import pwd
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from firewatchd.commissioning.doctor.check_result import CheckResult
from firewatchd.commissioning.init.file_changes import SERVICE_USER
from firewatchd.config.node import NodeConfig
from firewatchd.core.errors import ModelError
from firewatchd.inference.model_monitor import check_expected_provider, read_expected_provider
from firewatchd.inference.model_registry import ModelRegistry

SERVICE_GROUPS = ("video", "render")
"""`SupplementaryGroups` of the systemd unit."""
JETSON_RELEASE_PATH = Path("/etc/nv_tegra_release")
PCI_DEVICES_DIRECTORY = Path("/sys/bus/pci/devices")
NVIDIA_VENDOR_ID, DISPLAY_CLASS_PREFIX = "0x10de", "0x03"
DRIVER_PROBE = (
    "from firewatchd.inference.providers import check_gpu_driver; print(check_gpu_driver() or '')"
)


def check_accelerator(config: NodeConfig, models: ModelRegistry) -> CheckResult:
    result = CheckResult("accelerator")
    try:
        for camera in config.cameras.values():
            models.check_models(camera)
    except ModelError as error:
        result.problems.append(str(error))
        return result
    if models.provider == "none":
        result.details.append("not needed: every camera uses A-SVM")
        return result
    model_name = models.get_detector().session.info.path.stem
    result.details.append(f"{model_name} runs on {models.provider}, and its self-test passes")
    if models.self_test_warning:
        result.warnings.append(models.self_test_warning)
    if models.provider != "cpu" and (problem := check_service_gpu_access()):
        result.problems.append(problem)
    if config.accelerator != "auto":
        return result
    expected_provider = read_expected_provider(config.state_paths.cache_directory)
    if problem := check_expected_provider(models, expected_provider):
        result.problems.append(problem)
    elif (failure := models.get_provider_failure("cuda")) and (gpu := describe_gpu()):
        result.warnings.append(f"{gpu} is not used: {failure}. See docs/install.md.")
    elif models.provider == "cuda" and (failure := models.get_provider_failure("tensorrt")):
        result.details.append(f"TensorRT, which is optional, is not used: {failure}")
    return result


def describe_gpu() -> str | None:
    """Returns a phrase for this machine's NVIDIA GPU, even if it has no driver; or None."""
    with suppress(OSError):
        match = re.search(r"R(\d+)", JETSON_RELEASE_PATH.read_text())
        release = int(match[1]) if match else 0  # Of Jetson Linux: JetPack 6 has release 36.
        if release < 36:
            return "this Jetson's GPU, which needs JetPack 6 or later,"
        if release == 36:
            return "this Jetson's GPU, which on JetPack 6 needs ONNX Runtime built from source,"
        return "this Jetson's GPU"
    with suppress(OSError):
        for device in PCI_DEVICES_DIRECTORY.iterdir():
            is_nvidia = (device / "vendor").read_text().strip() == NVIDIA_VENDOR_ID
            if is_nvidia and (device / "class").read_text().startswith(DISPLAY_CLASS_PREFIX):
                return "the NVIDIA GPU"
    return None


def check_service_gpu_access(user_name: str = SERVICE_USER) -> str | None:
    """Under root, initializes the GPU driver as the service's user. Returns the problem or None."""
    try:
        user = pwd.getpwnam(user_name)
    except KeyError:
        return None
    if os.geteuid() != 0:
        return None
    group_ids = [group.gr_gid for group in grp.getgrall() if group.gr_name in SERVICE_GROUPS]
    try:
        probe = subprocess.run(
            [sys.executable, "-c", DRIVER_PROBE],
            user=user.pw_uid,
            group=user.pw_gid,
            extra_groups=[*group_ids, *os.getgrouplist(user_name, user.pw_gid)],
            cwd="/",
            capture_output=True,
            text=True,
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        failure = f"{error}. Install Python outside the home directories"
    else:
        failure = probe.stderr.strip().rpartition("\n")[2] if probe.returncode else probe.stdout
    failure = failure.strip()
    return f"the user {user_name} cannot use the GPU: {failure}." if failure else None
