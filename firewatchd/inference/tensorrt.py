"""TensorRT's optimization profile: the range of input shapes of a model."""

from firewatchd.inference.backend import ModelInfo
from firewatchd.inference.yolo_metadata import read_training_size

MIN_INPUT_SIDE = 32
NATIVE_MAX_SCALE = 2
"""The largest input of a native detector, as a multiple of its training size."""
MIN_PROFILE_SIDE = 384
"""Regions and tiles have this size at most, whatever the model's training size."""


def build_profile_options(info: ModelInfo, max_batch_size: int) -> dict[str, str]:
    """Returns the range of input shapes that one engine must cover; {} for a static input."""
    (spec,) = info.inputs
    if None not in spec.shape:
        return {}
    if info.is_native:
        side = info.read_export_metadata().get("size") or MIN_PROFILE_SIDE
        max_side = NATIVE_MAX_SCALE * side
    else:
        side = max_side = read_training_size(info)
    bounds = {
        "min": (1, MIN_INPUT_SIDE),
        "opt": (max(1, max_batch_size // 4), side),
        "max": (max_batch_size, max(max_side, MIN_PROFILE_SIDE)),
    }
    options = {}
    for bound, (batch_size, bound_side) in bounds.items():
        shape = [spec.shape[0] or batch_size, *(size or bound_side for size in spec.shape[1:])]
        options[f"trt_profile_{bound}_shapes"] = f"{spec.name}:{'x'.join(map(str, shape))}"
    return options
