"""ONNX Runtime's execution providers: which are built in, and why one does not work."""

import ctypes
import io
from contextlib import redirect_stdout
from functools import cache
from types import ModuleType

from firewatchd.core.errors import ModelError

PROVIDER_NAMES = {
    "tensorrt": "TensorrtExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "cpu": "CPUExecutionProvider",
}
"""ONNX Runtime's name of each provider, fastest first."""

TENSORRT_LIBRARY = "libnvinfer.so.10"
CPU_BUILD_MESSAGE = (
    "this build of ONNX Runtime does not include it. Install the GPU build with "
    "deploy/install.sh --gpu"
)
FATAL_SEVERITY = 4


@cache
def import_onnxruntime() -> ModuleType:
    """Imports ONNX Runtime on first use, so that an A-SVM node never loads it."""
    try:
        import onnxruntime
    except ImportError as error:
        raise ModelError(f"cannot load ONNX Runtime: {error}. Run deploy/install.sh") from None
    # Failures are reported once, through ModelError.
    onnxruntime.set_default_logger_severity(FATAL_SEVERITY)
    return onnxruntime


def is_provider_built_in(provider: str) -> bool:
    """Whether ONNX Runtime was compiled with `provider`, which may still lack its libraries."""
    return PROVIDER_NAMES[provider] in import_onnxruntime().get_available_providers()


def list_candidate_providers(accelerator: str) -> list[str]:
    """Returns the providers to try for the `accelerator` setting, fastest first, CPU last."""
    providers = list(PROVIDER_NAMES)
    return providers if accelerator == "auto" else providers[providers.index(accelerator) :]


def is_slower_provider(provider: str, other_provider: str) -> bool:
    return provider in list_candidate_providers(other_provider)[1:]


@cache
def preload_gpu_libraries() -> None:
    """Loads the CUDA and cuDNN libraries of pip's nvidia packages, which are on no search path."""
    # It prints its failures, which would corrupt `scan --json`.
    with redirect_stdout(io.StringIO()):
        import_onnxruntime().preload_dlls()


def find_missing_requirement(provider: str) -> str | None:
    """Returns what prevents the GPU `provider` from starting, or None if nothing is known to.

    ONNX Runtime logs the cause and raises a generic error, or falls back to the CPU. Call this
    only after a failure: a custom build may link other library versions.
    """
    if driver_error := check_gpu_driver():
        return driver_error
    cuda_major = (getattr(import_onnxruntime(), "cuda_version", "") or "13").partition(".")[0]
    libraries = {
        f"libcudart.so.{cuda_major}": f"CUDA {cuda_major}",
        f"libcublas.so.{cuda_major}": f"CUDA {cuda_major}",
        "libcurand.so.10": f"CUDA {cuda_major}",
        "libcudnn.so.9": "cuDNN 9",
    }
    if provider == "tensorrt":
        libraries[TENSORRT_LIBRARY] = "TensorRT 10"
    for library, product in libraries.items():
        try:
            ctypes.CDLL(library)
        except OSError:
            return f"{product} is not installed ({library} cannot be loaded)"
    return None


def check_gpu_driver() -> str | None:
    """Initializes the CUDA driver in this process. Returns the failure, or None."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "the NVIDIA driver is not installed (libcuda.so.1 cannot be loaded)"
    if not (status := driver.cuInit(0)):
        return None
    description = ctypes.c_char_p(b"unknown error")
    driver.cuGetErrorString(status, ctypes.byref(description))
    return (
        f"the NVIDIA driver is unusable (CUDA error {status}: "
        f"{(description.value or b'unknown error').decode()}). Check nvidia-smi, the nvidia-uvm "
        "module, and this user's access to /dev/nvidia*"
    )


def get_tensorrt_version() -> int:
    """Returns the version number of the TensorRT library, or 0 if it cannot be loaded."""
    try:
        return int(ctypes.CDLL(TENSORRT_LIBRARY).getInferLibVersion())
    except OSError:
        return 0
