"""Runs ONNX models in this process, with ONNX Runtime."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from firewatchd.core.errors import ModelError
from firewatchd.inference import model_cache, providers, tensorrt
from firewatchd.inference.backend import ModelInfo, Tensor, TensorSpec
from firewatchd.inference.bundled_models import is_bundled

MAX_CPU_BATCH_SIZE = 8
"""Bounds the memory arena. A larger batch is no faster on one core."""
MAX_GPU_BATCH_SIZE = 16

# The default benchmarks every convolution algorithm again for each new input shape.
_CUDA_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC"}
_SHARED_WEIGHTS_ENTRIES = {
    "session.optimized_model_external_initializers_file_name": model_cache.WEIGHTS_FILE,
    "session.save_external_prepacked_constant_initializers": "1",
}
_NUMPY_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


class OnnxSession:
    """An `InferenceSession` on an `onnxruntime.InferenceSession`. Threads may share it."""

    def __init__(self, path: Path, provider: str, session: Any) -> None:
        self._session = session
        self.info = ModelInfo(
            path,
            provider,
            tuple(map(_describe_tensor, session.get_inputs())),
            tuple(map(_describe_tensor, session.get_outputs())),
            dict(session.get_modelmeta().custom_metadata_map),
        )
        if len(self.info.inputs) != 1 or not self.info.inputs[0].shape:
            raise ModelError(f"{path}: expected one batched input, not {self.info.inputs}")
        self._fixed_batch_size = self.info.inputs[0].shape[0]

    def run_batch(self, batch: Tensor) -> list[Tensor]:
        is_cpu = self.info.provider == "cpu"
        step = self._fixed_batch_size or (MAX_CPU_BATCH_SIZE if is_cpu else MAX_GPU_BATCH_SIZE)
        chunks = [self._run_chunk(batch[row : row + step]) for row in range(0, len(batch), step)]
        if len(chunks) == 1:
            return chunks[0]
        return [np.concatenate(parts) for parts in zip(*chunks, strict=True)]

    def _run_chunk(self, chunk: Tensor) -> list[Tensor]:
        row_count = len(chunk)
        padded_count = self._fixed_batch_size or row_count
        if not self._fixed_batch_size and self.info.provider != "cpu":
            # A GPU provider plans each input shape once, so batch sizes are powers of two.
            padded_count = 1 << (row_count - 1).bit_length()
        if padded_count > row_count:
            chunk = np.concatenate([chunk, chunk[-1:].repeat(padded_count - row_count, axis=0)])
        try:
            outputs = self._session.run(None, {self.info.inputs[0].name: chunk})
        except Exception as error:  # ONNX Runtime's exceptions share no base class.
            cause = _explain_failure(self.info.provider, error)
            raise ModelError(f"{self.info.path}: the model failed to run: {cause}") from None
        if any(np.shape(output)[:1] != (padded_count,) for output in outputs):
            raise ModelError(f"{self.info.path}: an output's first axis is not the batch")
        outputs = [output[:row_count] for output in outputs]
        if not all(np.isfinite(output).all() for output in outputs):
            raise ModelError(f"{self.info.path}: the model returned NaN or infinite values")
        return outputs


@dataclass(frozen=True, slots=True)
class OnnxBackend:
    """An `InferenceBackend` in this process.

    `cache_directory` keeps TensorRT's engines or, on the CPU, weights that processes share.
    """

    provider: str = "cpu"
    cache_directory: Path | None = None

    def open_session(self, path: Path) -> OnnxSession:
        if not path.is_file():
            raise ModelError(f"{path}: no such model. Name an ONNX file, or a bundled model.")
        if self.provider == "cpu":
            return self._open_cpu_session(path)
        if not providers.is_provider_built_in(self.provider):
            raise ModelError(providers.CPU_BUILD_MESSAGE)
        providers.preload_gpu_libraries()
        if self.provider == "cuda":
            return self._create_session(path, {"cuda": _CUDA_OPTIONS})
        return self._open_tensorrt_session(path)

    def _open_cpu_session(self, path: Path) -> OnnxSession:
        def write_graph(graph_path: Path) -> None:
            options = _create_session_options()
            options.optimized_model_filepath = str(graph_path)
            for key, value in _SHARED_WEIGHTS_ENTRIES.items():
                options.add_session_config_entry(key, value)
            self._create_session(path, {"cpu": {}}, options)

        # A user's model may keep its weights in further files, which the cache's key omits.
        cache_directory = self.cache_directory if is_bundled(path) else None
        if cache_directory and (
            graph_path := model_cache.prepare_shared_graph(cache_directory, path, write_graph)
        ):
            options = _create_session_options()
            levels = providers.import_onnxruntime().GraphOptimizationLevel
            options.graph_optimization_level = levels.ORT_DISABLE_ALL
            with suppress(ModelError):
                return self._create_session(path, {"cpu": {}}, options, graph_path)
        return self._create_session(path, {"cpu": {}})

    def _open_tensorrt_session(self, path: Path) -> OnnxSession:
        # Most GPU nodes have no TensorRT, and should not pay for reading the profile.
        if not (version := providers.get_tensorrt_version()):
            raise ModelError(providers.find_missing_requirement("tensorrt") or "no TensorRT")
        info = OnnxBackend().open_session(path).info
        options: dict[str, Any] = {"trt_fp16_enable": True}
        options |= tensorrt.build_profile_options(info, MAX_GPU_BATCH_SIZE)
        # TensorRT's own cache key covers neither the weights nor the library versions.
        engines = self.cache_directory and model_cache.prepare_cache_directory(
            self.cache_directory / "tensorrt", path, f"trt{version}"
        )
        cache_options = {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(engines)}

        def create_session(extra_options: dict[str, Any]) -> OnnxSession:
            # CUDA runs the nodes that TensorRT does not support.
            provider_options = {"tensorrt": options | extra_options, "cuda": _CUDA_OPTIONS}
            return self._create_session(path, provider_options)

        if engines:
            try:
                return create_session(cache_options)
            except ModelError:
                # An engine may be truncated or from another GPU, or the disk may be full.
                shutil.rmtree(engines, ignore_errors=True)
        return create_session({})

    def _create_session(
        self,
        path: Path,
        provider_options: dict[str, dict[str, Any]],
        options: Any = None,
        graph_path: Path | None = None,
    ) -> OnnxSession:
        """Loads `graph_path`, if it is given, in place of `path`."""
        onnxruntime = providers.import_onnxruntime()
        options = options or _create_session_options()
        requested = [(providers.PROVIDER_NAMES[k], v) for k, v in provider_options.items()]
        try:
            # The library's fallback drops the provider options and prints to standard output.
            session = onnxruntime.InferenceSession(
                graph_path or path, options, requested, enable_fallback=False
            )
        except Exception as error:
            cause = _explain_failure(self.provider, error)
            is_cpu = self.provider == "cpu"
            raise ModelError(
                f"{path}: not a usable ONNX model: {cause}" if is_cpu else cause
            ) from None
        if session.get_providers()[0] != requested[0][0]:
            raise ModelError(_explain_failure(self.provider, "ONNX Runtime could not start it"))
        return OnnxSession(path, self.provider, session)


def _create_session_options() -> Any:
    options = providers.import_onnxruntime().SessionOptions()
    # These networks are too small to parallelize, and idle pool threads would spin.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = providers.FATAL_SEVERITY
    return options


def _describe_tensor(argument: Any) -> TensorSpec:
    dtype = _NUMPY_TYPES.get(argument.type, argument.type.removeprefix("tensor(").rstrip(")"))
    shape = tuple(size if isinstance(size, int) and size > 0 else None for size in argument.shape)
    return TensorSpec(argument.name, dtype, shape)


def _explain_failure(provider: str, error: object) -> str:
    """Returns the missing requirement of a GPU provider, or else the end of `error` on one line."""
    missing = None if provider == "cpu" else providers.find_missing_requirement(provider)
    return missing or " ".join(str(error).split())[-200:]
