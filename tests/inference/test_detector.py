import numpy as np
import pytest

from firewatchd.commissioning.demo.synthetic_scenes import (
    FIRE_BOX,
    create_store_scene,
    create_yard_scene,
)
from firewatchd.core.detections import FLAME, SMOKE, compute_ios
from firewatchd.core.errors import ModelError
from firewatchd.core.frame import Frame
from firewatchd.inference.bundled_models import BUNDLED_DETECTORS, resolve_model_path
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.vision.confidence import DECISION_THRESHOLD
from tests.support.onnx_models import write_yolo_model

BLACK_FRAME = Frame.from_bgr(np.zeros((640, 1280, 3), np.uint8))
DENSE_OUTPUT = np.array(
    [
        [320, 160, 64, 32, 0.0, 0.0, 0.9],
        [100, 100, 40, 40, 0.0, 0.8, 0.0],
        [500, 200, 40, 40, 0.9, 0.0, 0.0],
    ]
).T
END_TO_END_OUTPUT = [
    [288, 144, 352, 176, 0.9, 2],
    [480, 180, 520, 220, 0.9, 0],
    [80, 80, 120, 120, 0.8, 1],
    [0, 0, 0, 0, 0.0, -1],
]


def load_detector(path):
    return ModelRegistry(str(path)).get_detector()


@pytest.mark.parametrize("name", BUNDLED_DETECTORS)
def test_bundled_detector_passes_self_test_and_detects_only_the_fire(name):
    detector = ModelRegistry(name, self_test=True).get_detector()
    fire_frame = Frame.from_bgr(create_store_scene(0)(5))
    detections = detector.detect_full_frame(fire_frame, DECISION_THRESHOLD)
    flames = detections[detections.hazard == FLAME]
    assert len(flames) and (compute_ios(flames.xyxy, np.array([FIRE_BOX])) > 0.7).all()
    negative_frame = Frame.from_bgr(create_yard_scene()(0))
    assert not len(detector.detect_full_frame(negative_frame, DECISION_THRESHOLD))


@pytest.mark.parametrize("output", [DENSE_OUTPUT, END_TO_END_OUTPUT], ids=["dense", "end_to_end"])
@pytest.mark.parametrize("input_shape", [(1, 3, 640, 640), (4, 3, 640, 640), ("n", 3, "h", "w")])
def test_yolo_layouts_give_frame_boxes_by_class_name(tmp_path, output, input_shape):
    path = write_yolo_model(tmp_path / "own.onnx", output, input_shape=input_shape)
    detections = load_detector(path).detect_full_frame(BLACK_FRAME, DECISION_THRESHOLD)
    assert detections.hazard.tolist() == [FLAME, SMOKE]
    assert np.allclose(detections.xyxy, [[576, 288, 704, 352], [160, 160, 240, 240]])


@pytest.mark.parametrize("image_count", [1, 4, 6, 9])
def test_fixed_batch_size_returns_each_images_own_scores(tmp_path, image_count):
    output, slope = [[0, 0, 32, 32, 0, 2]], [[0, 0, 0, 0, 1, 0]]
    path = write_yolo_model(tmp_path / "own.onnx", output, slope=slope, input_shape=(4, 3, 64, 64))
    levels = 20 * np.arange(image_count, dtype=np.uint8)
    images = np.broadcast_to(levels[:, None, None, None], (image_count, 64, 64, 3)).copy()
    _, scores = load_detector(path).predict(images)
    assert np.allclose(scores[:, 0, FLAME], levels / 255, atol=1e-4)


@pytest.mark.parametrize(
    ("output", "options", "reason"),
    [
        (DENSE_OUTPUT, {"names": ""}, "does not name its classes"),
        (DENSE_OUTPUT, {"names": "['cat', 'dog', 'cow']"}, "none of its classes"),
        (np.zeros((9, 100)), {}, r"its output is \(1, 9, 100\)"),
        (DENSE_OUTPUT, {"task": "segment"}, "its task is not detection"),
        (END_TO_END_OUTPUT, {"head": "RTDETRDecoder"}, "RT-DETR"),
        (DENSE_OUTPUT, {"input_shape": (1, 640, 640, 3)}, "its input is"),
        ([[0, 0, 9, 9, 2, 0.9]], {}, "no class index"),
        (DENSE_OUTPUT, {"slope": np.nan}, "NaN"),
    ],
)
def test_unusable_yolo_file_is_rejected_with_the_reason(tmp_path, output, options, reason):
    path = write_yolo_model(tmp_path / "own.onnx", output, **options)
    with pytest.raises(ModelError, match=f"own.onnx: .*{reason}"):
        load_detector(path).detect_full_frame(BLACK_FRAME, DECISION_THRESHOLD)


def test_file_that_is_no_detector_is_rejected_by_name(tmp_path):
    (tmp_path / "text.onnx").write_text("hello")
    for path, reason in [
        (tmp_path / "text.onnx", "not a usable ONNX model"),
        (tmp_path / "absent.onnx", "no such model"),
        (resolve_model_path("verifier", ".onnx"), "not a detector"),
    ]:
        with pytest.raises(ModelError, match=f"{path.name}: .*{reason}"):
            load_detector(path)
