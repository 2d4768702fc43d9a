"""A user's detector, in one of the two layouts of YOLO exports."""

import cv2
import numpy as np

from firewatchd.core.class_names import get_hazard_index
from firewatchd.core.errors import ModelError
from firewatchd.core.frame import Pixels
from firewatchd.core.results import HAZARDS
from firewatchd.inference import yolo_metadata
from firewatchd.inference.backend import InferenceSession, Tensor
from firewatchd.inference.detector import Detector, RawPredictions

DEFAULT_THRESHOLD = 0.25
PADDING_BGR = (114, 114, 114)
END_TO_END_COLUMNS = 6


class YoloDetector(Detector):
    """Takes (n, 3, height, width) RGB in [0, 1], and reads either output layout.

    Dense (YOLOv8, YOLO11): (n, 4 + classes, points), with center x, center y, width and height.
    End-to-end (YOLOv10, YOLO26, embedded NMS): (n, detections, 6), with xyxy, score and class.
    """

    def __init__(self, session: InferenceSession) -> None:
        self.session, info = session, session.info
        class_names = yolo_metadata.read_class_names(info)
        hazard_by_class = [get_hazard_index(name) for name in class_names]
        input_spec = info.inputs[0]
        if not class_names:
            raise self._create_format_error("its metadata does not name its classes")
        if all(hazard is None for hazard in hazard_by_class):
            raise self._create_format_error("none of its classes is named flame, fire or smoke")
        if len(input_spec.shape) != 4 or input_spec.shape[1] != 3:
            raise self._create_format_error(f"its input is {input_spec.shape}, not (n, 3, h, w)")
        if not input_spec.dtype.startswith("float"):
            raise self._create_format_error(f"its input is {input_spec.dtype}, not float")
        if len(info.outputs) != 1 or info.metadata.get("task", "detect") != "detect":
            raise self._create_format_error("its task is not detection")
        if "RTDETR" in info.metadata.get("head", "") + info.metadata.get("description", ""):
            raise self._create_format_error("RT-DETR's boxes have another format")

        self._is_hazard = np.array(
            [[hazard == index for hazard in hazard_by_class] for index in range(len(HAZARDS))]
        )
        """(hazards, classes)"""
        self.has_score_threshold = yolo_metadata.has_embedded_nms(info)
        self._declares_end_to_end = self.has_score_threshold or yolo_metadata.read_literal(
            info, "end2end"
        )
        height, width = input_spec.shape[2:]
        self._fixed_hw = (height, width) if height and width else None
        self.size = max(self._fixed_hw or [yolo_metadata.read_training_size(info)])
        if self._is_end_to_end(info.outputs[0].shape) and not self._fixed_hw:
            # Its TopK node fails on an input with fewer points than the export's `max_det`.
            self._fixed_hw = (self.size, self.size)
        self.thresholds = np.full(len(HAZARDS), DEFAULT_THRESHOLD, np.float32)
        self.hazards = tuple(name for i, name in enumerate(HAZARDS) if i in hazard_by_class)

    def predict(self, bgr: Pixels) -> RawPredictions:
        height, width = self._fixed_hw or bgr.shape[1:3]
        scale = min(1, height / bgr.shape[1], width / bgr.shape[2])
        images = [_letterbox_image(image, scale, height, width) for image in bgr]
        batch = cv2.dnn.blobFromImages(images, 1 / 255, swapRB=True)
        (output,) = self.session.run_batch(batch.astype(self.session.info.inputs[0].dtype))
        output = output.astype(np.float32)
        is_end_to_end = self._is_end_to_end(output.shape)
        xyxy, scores = (self._read_end_to_end if is_end_to_end else self._read_dense)(output)
        return (xyxy / scale)[:, :, None].repeat(len(HAZARDS), axis=2), scores

    def _is_end_to_end(self, shape: tuple[int | None, ...]) -> bool:
        """Returns the layout of an output `shape`, or raises ModelError if it fits neither."""
        channel_count = 4 + self._is_hazard.shape[1]
        if len(shape) == 3:
            fits_dense = shape[1] in (channel_count, None)
            fits_end_to_end = shape[2] in (END_TO_END_COLUMNS, None)
            if fits_dense and fits_end_to_end:
                declared = self._declares_end_to_end
                return shape[2] is not None if declared is None else bool(declared)
            if fits_dense or fits_end_to_end:
                return fits_end_to_end
        raise self._create_format_error(
            f"its output is {shape}, not (n, {channel_count}, points) or (n, detections, 6)"
        )

    def _read_dense(self, output: Tensor) -> tuple[Tensor, Tensor]:
        """Returns (n, points, 4) xyxy boxes and (n, points, hazards) scores."""
        rows = output.transpose(0, 2, 1)
        center, half_size = rows[..., :2], rows[..., 2:4] / 2
        hazard_classes = self._is_hazard.any(axis=0)
        class_scores = rows[..., None, 4:][..., hazard_classes]
        scores = (class_scores * self._is_hazard[:, hazard_classes]).max(axis=-1)
        return np.concatenate([center - half_size, center + half_size], axis=-1), scores

    def _read_end_to_end(self, output: Tensor) -> tuple[Tensor, Tensor]:
        """Returns (n, detections, 4) xyxy boxes and (n, detections, hazards) scores."""
        class_indexes = output[..., 5].astype(np.intp)
        is_valid = (class_indexes == output[..., 5]) & (class_indexes < self._is_hazard.shape[1])
        if not is_valid.all():
            raise self._create_format_error("the sixth column of its output is no class index")
        # Padding rows may have class -1.
        is_hazard = self._is_hazard.T[class_indexes.clip(0)] & (class_indexes >= 0)[..., None]
        return output[..., :4], output[..., 4:5] * is_hazard

    def _create_format_error(self, reason: str) -> ModelError:
        return ModelError(f"{self.session.info.path}: not a YOLO detection export: {reason}")


def _letterbox_image(bgr: Pixels, scale: float, height: int, width: int) -> Pixels:
    """Resizes by `scale`, and pads the bottom and the right to `height` and `width`."""
    bgr = cv2.resize(bgr, None, fx=scale, fy=scale)
    bottom, right = height - bgr.shape[0], width - bgr.shape[1]
    return cv2.copyMakeBorder(bgr, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=PADDING_BGR)
