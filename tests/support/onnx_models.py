"""Tiny ONNX files in the layouts of YOLO exports."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CLASS_NAMES = "{0: 'person', 1: 'Smoke', 2: 'fire'}"


def write_yolo_model(
    path, output, *, slope=0.0, input_shape=(1, 3, 640, 640), names=CLASS_NAMES, **metadata
):
    """Writes a model that returns `output + slope * (the image's mean)` for each image.

    `output` is (4 + classes, points) or (detections, 6). `slope` is broadcast to it.
    """
    output = np.array(output, np.float32)
    constants = {
        "offset": output,
        "slope": np.broadcast_to(np.float32(slope), output.shape).copy(),
        "axes": np.array([1, 2, 3]),
        "last_axis": np.array([3]),
    }
    graph = helper.make_graph(
        [
            helper.make_node("ReduceMean", ["images", "axes"], ["mean4d"]),
            helper.make_node("Squeeze", ["mean4d", "last_axis"], ["mean"]),
            helper.make_node("Mul", ["mean", "slope"], ["scaled"]),
            helper.make_node("Add", ["scaled", "offset"], ["output0"]),
        ],
        "yolo",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, input_shape)],
        [
            helper.make_tensor_value_info(
                "output0", TensorProto.FLOAT, (input_shape[0], *output.shape)
            )
        ],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(model, metadata | ({"names": names} if names else {}))
    onnx.save(model, path)
    return path


def write_weak_model(path):
    """Writes a valid detector whose scores depend on the image, and never reach its threshold."""
    output = np.array([[32, 32, 16, 16, 0, 0, 0]]).T
    slope = np.array([[0, 0, 0, 0, 0, 0.05, 0.05]]).T
    return write_yolo_model(path, output, slope=slope, input_shape=("n", 3, 64, 64))
