"""Measures a detector's CPU time and mAP50, before and after static INT8 quantization.

python -m benchmarks.int8 CALIBRATION_IMAGES IMAGES [--model semafire]
"""

import argparse
import random
import tempfile
from pathlib import Path

import onnxruntime
from onnxruntime import quantization

from benchmarks.markdown import print_machine, print_row, print_table
from benchmarks.models import compute_mean_ap, detect_full_frames, measure_milliseconds
from firewatchd.core.frame import resize_image
from firewatchd.datasets.image_file import read_image
from firewatchd.datasets.yolo_dataset import read_yolo_dataset
from firewatchd.inference.bundled_models import resolve_model_path
from firewatchd.inference.model_registry import ModelRegistry

CALIBRATION_IMAGE_COUNT = 100


class CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, directory, image_size):
        images = random.Random(0).sample(read_yolo_dataset(directory), CALIBRATION_IMAGE_COUNT)
        self._feeds = (
            {"pixels": resize_image(read_image(image.path), (image_size, image_size))[None]}
            for image in images
        )

    def get_next(self):
        return next(self._feeds, None)


def quantize_model(model, calibration, directory):
    options, path = onnxruntime.SessionOptions(), directory / "int8.onnx"
    # The quantizer needs the stored half-precision kernels folded into constants.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(directory / "folded.onnx")
    onnxruntime.InferenceSession(resolve_model_path(model, ".onnx"), options)
    quantization.quantize_static(
        options.optimized_model_filepath,
        path,
        CalibrationReader(calibration, ModelRegistry(model).get_detector().size),
        op_types_to_quantize=["Conv", "Relu"],
        per_channel=True,
        reduce_range=True,  # Eight full bits of weight saturate on AVX2.
        activation_type=quantization.QuantType.QUInt8,
    )
    return str(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calibration", type=Path, help="a YOLO data set")
    parser.add_argument("images", type=Path, help="another data set, for scoring")
    parser.add_argument("--model", default="semafire")
    args = parser.parse_args()
    print_machine()
    print_table(["Precision", "ms", "mAP50"])
    with tempfile.TemporaryDirectory() as directory:
        int8 = quantize_model(args.model, args.calibration, Path(directory))
        for name, model in {"float32": args.model, "INT8": int8}.items():
            detector = ModelRegistry(model, "cpu").get_detector()
            mean_ap = compute_mean_ap(detect_full_frames(detector, args.images))
            print_row([name, measure_milliseconds(detector), mean_ap])


if __name__ == "__main__":
    main()
