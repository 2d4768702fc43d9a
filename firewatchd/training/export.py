"""Exports trained weights as a self-contained ONNX file, and checks it against PyTorch."""

import contextlib
import json
import logging
import sys
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.export import Dim

from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.errors import UsageError, UserError
from firewatchd.core.results import HAZARDS
from firewatchd.training.nets.confirmer import PromptHead
from firewatchd.training.nets.crop_classifier import CropClassifierNet
from firewatchd.training.nets.detector import DetectorNet
from firewatchd.training.nets.dinov2_confirmer import Dinov2Head
from firewatchd.training.weights import ModelConfig
from firewatchd.vision.crops import CROP_SIZE, SEMANTIC_CROP_SIZE
from firewatchd.vision.score_fusion import ScoreCalibration

FORMAT_VERSION = 1
INPUT_NAME = "pixels"
SCORE_TOLERANCE, QUANTIZED_SCORE_TOLERANCE = 0.02, 0.2
"""Absolute differences from PyTorch, with float16 and with 4-bit weights."""
BOX_TOLERANCE = 0.03
"""As a fraction of the input's width."""
QUANTIZATION_BLOCK_SIZE = 64
"""The weights that share a scale. With 32, the wheel would have no room under 100 MB."""
MAX_FLOAT32_TENSOR_SIZE = 4096
"""Initializers with more elements are stored as float16."""


class _DetectorGraph(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        prediction = self.net(pixels)
        frame_score = () if prediction.frame_logit is None else (prediction.frame_logit.sigmoid(),)
        return prediction.logits.sigmoid(), prediction.xyxy, *frame_score


class _CropClassifierGraph(_DetectorGraph):
    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        logits, embedding = self.net(pixels)
        return logits.sigmoid(), embedding


class _Dinov2ConfirmerGraph(_DetectorGraph):
    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return (self.net(pixels).sigmoid(),)


class _ConfirmerGraph(_DetectorGraph):
    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        encoder, head = self.net
        embedding = encoder(pixels)
        return head(embedding).sigmoid(), head.compute_similarities(embedding), embedding


@dataclass(frozen=True)
class _ExportSpec:
    module: nn.Module
    output_names: list[str]
    input_shapes: list[tuple[int, int, int, int]]
    """The first one is traced. All are checked against PyTorch."""
    dynamic_axes: dict[int, Any]
    is_quantized: bool = False


def export_onnx(
    net: nn.Module, config: ModelConfig, path: Path, calibration: ScoreCalibration | None = None
) -> float:
    """Writes the file at `path`, and returns its largest score difference from PyTorch.

    `calibration` is stored in the metadata. It applies only to a crop classifier.
    """
    if calibration and not isinstance(net, CropClassifierNet):
        raise UsageError(f"--calibration applies to a verifier, and this is a {config.model}")
    spec = _create_export_spec(net, config)
    generator = np.random.default_rng(0)
    inputs = [generator.integers(0, 256, shape, np.uint8) for shape in spec.input_shapes]
    model = _trace_model(spec, inputs[0])
    _strip_debug_metadata(model.graph)
    if spec.is_quantized:
        model = _quantize_linear_layers(model)
    _store_weights_as_float16(model.graph)
    _cast_input_first(model.graph)
    parameter_count = sum(parameter.numel() for parameter in spec.module.parameters())
    metadata = {"format": FORMAT_VERSION, "classes": HAZARDS, "parameters": parameter_count}
    if calibration:
        metadata["calibration"] = asdict(calibration)
    helper.set_model_props(model, {"firewatchd": json.dumps(metadata | config.to_metadata())})
    content = model.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    score_difference = max(_compare_outputs(spec, session, pixels) for pixels in inputs)
    write_file_atomically(path, content, private=False)
    return score_difference


def _create_export_spec(net: nn.Module, config: ModelConfig) -> _ExportSpec:
    if isinstance(net, DetectorNet):
        return _ExportSpec(
            _DetectorGraph(net),
            ["scores", "boxes", *(["frame"] if net.classifier else [])],
            [(2, config.image_size, config.image_size + 64, 3), (1, 96, 160, 3)],
            {0: Dim.DYNAMIC, 1: 32 * Dim("rows", min=2), 2: 32 * Dim("columns", min=2)},
        )
    if isinstance(net, PromptHead):
        return _ExportSpec(
            _ConfirmerGraph(nn.Sequential(config.build_confirmer_encoder(), net)),
            ["scores", "similarities", "image_embedding"],
            [(count, SEMANTIC_CROP_SIZE, SEMANTIC_CROP_SIZE, 3) for count in (2, 1)],
            {0: Dim.DYNAMIC},
            is_quantized=True,
        )
    if isinstance(net, Dinov2Head):
        module = _Dinov2ConfirmerGraph(nn.Sequential(config.build_confirmer_encoder(), net))
        shapes = [(count, CROP_SIZE, CROP_SIZE, 3) for count in (2, 1)]
        return _ExportSpec(module, ["scores"], shapes, {0: Dim.DYNAMIC}, is_quantized=True)
    shapes = [(count, CROP_SIZE, CROP_SIZE, 6) for count in (2, 1)]
    return _ExportSpec(_CropClassifierGraph(net), ["scores", "embedding"], shapes, {0: Dim.DYNAMIC})


def _trace_model(spec: _ExportSpec, pixels: np.ndarray) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), contextlib.redirect_stdout(sys.stderr):
        warnings.simplefilter("ignore")
        return torch.onnx.export(
            spec.module.eval(),
            (torch.from_numpy(pixels),),
            input_names=[INPUT_NAME],
            output_names=spec.output_names,
            dynamic_shapes=(spec.dynamic_axes,),
            opset_version=18,
            dynamo=True,
            verbose=False,
        ).model_proto


def _strip_debug_metadata(graph: onnx.GraphProto) -> None:
    """Removes the exporter's stack traces, which contain local paths."""
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    del graph.value_info[:]


def _quantize_linear_layers(model: onnx.ModelProto) -> onnx.ModelProto:
    """Stores the weights of each MatMul in 4 bits. Accuracy level 4 multiplies them in INT8."""
    # The import calls logging.basicConfig, which does nothing while the root logger has a handler.
    logging.root.addHandler(handler := logging.NullHandler())
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.root.removeHandler(handler)
    quantizer = MatMulNBitsQuantizer(
        model, block_size=QUANTIZATION_BLOCK_SIZE, is_symmetric=True, accuracy_level=4
    )
    quantizer.process()
    return quantizer.model.model


def _store_weights_as_float16(graph: onnx.GraphProto) -> None:
    """Halves the file size. Constant folding restores float32 when a session loads the file."""
    for tensor in graph.initializer:
        is_large = np.prod(tensor.dims) > MAX_FLOAT32_TENSOR_SIZE
        if tensor.data_type == onnx.TensorProto.FLOAT and is_large:
            name, values = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(values, f"{name}.half"))
            cast = helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)


def _cast_input_first(graph: onnx.GraphProto) -> None:
    """Makes a Cast to float the only consumer of the uint8 input, as TensorRT requires."""
    float_name = f"{INPUT_NAME}.float"
    for node in graph.node:
        node.input[:] = [float_name if name == INPUT_NAME else name for name in node.input]
    cast = helper.make_node("Cast", [INPUT_NAME], [float_name], to=onnx.TensorProto.FLOAT)
    graph.node.insert(0, cast)


@torch.no_grad()
def _compare_outputs(
    spec: _ExportSpec, session: onnxruntime.InferenceSession, pixels: np.ndarray
) -> float:
    """Returns the largest score difference. Raises UserError beyond a tolerance."""
    width = pixels.shape[2]
    score_tolerance = QUANTIZED_SCORE_TOLERANCE if spec.is_quantized else SCORE_TOLERANCE
    expected_outputs = spec.module(torch.from_numpy(pixels))
    actual_outputs = session.run(None, {INPUT_NAME: pixels})
    differences = {}
    for name, expected, actual in zip(
        spec.output_names, expected_outputs, actual_outputs, strict=True
    ):
        # A background cell may predict a box far outside the image, where errors do not matter.
        errors = expected.numpy().clip(-width, width) - actual.clip(-width, width)
        differences[name] = float(np.abs(errors).max())
        tolerance = score_tolerance if name in ("scores", "frame") else BOX_TOLERANCE * width
        if not differences[name] <= tolerance:
            raise UserError(
                f'the ONNX output "{name}" differs from PyTorch by {differences[name]:.3f} '
                f"(tolerance {tolerance:.3f}), so the file was not written"
            )
    return differences["scores"]
