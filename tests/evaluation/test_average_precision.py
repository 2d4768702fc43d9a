import numpy as np
import pytest
from faster_coco_eval import COCO, COCOeval_faster
from hypothesis import given
from hypothesis import strategies as st

from firewatchd.core.detections import FLAME, SMOKE, Detections
from firewatchd.evaluation.average_precision import compute_precision_recall_curve
from firewatchd.evaluation.image_scores import COCO_IOU_THRESHOLDS, MAX_SMALL_AREA

SMALL_BOX, LARGE_BOX, UNMATCHED_BOX = [0, 0, 10, 10], [50, 50, 90, 90], [200, 200, 300, 300]
GROUND_TRUTH = Detections.from_arrays([SMALL_BOX, LARGE_BOX], [1, 1], [FLAME, FLAME])


def compute_flame_ap(boxes, **options):
    """Scores `boxes`, in descending order of confidence, against GROUND_TRUTH."""
    confidences = [1 / (index + 1) for index in range(len(boxes))]
    detections = Detections.from_arrays(boxes, confidences, [FLAME] * len(boxes))
    curve = compute_precision_recall_curve([(detections, GROUND_TRUTH)], FLAME, **options)
    return curve.compute_average_precision()


def create_random_image(rng):
    """Returns (detections, ground truth), with misses, duplicates and wrong hazards."""
    corners = rng.uniform(0, 80, (rng.integers(1, 6), 2))
    boxes = np.hstack([corners, corners + rng.uniform(15, 55, corners.shape)])
    hazards = rng.integers(2, size=len(boxes))
    indices = rng.integers(len(boxes), size=rng.integers(9))
    detections = Detections.from_arrays(
        boxes[indices] + rng.uniform(-5, 5, (len(indices), 4)),
        rng.random(len(indices)),
        hazards[indices] ^ (rng.random(len(indices)) < 0.2),
    )
    return detections, Detections.from_arrays(boxes, np.ones(len(boxes)), hazards)


def convert_to_coco(images):
    annotations = []
    for image_id, detections in enumerate(images, 1):
        for box, confidence, hazard in detections.iterate_rows():
            x1, y1, x2, y2 = box.tolist()
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": int(hazard) + 1,
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "area": (x2 - x1) * (y2 - y1),
                    "score": float(confidence),
                    "iscrowd": 0,
                }
            )
    return annotations


@pytest.mark.parametrize("seed", range(3))
def test_average_precision_equals_faster_coco_eval(seed):
    rng = np.random.default_rng(seed)
    images = [create_random_image(rng) for _ in range(30)]
    detections, ground_truth = map(convert_to_coco, zip(*images, strict=True))
    reference = COCO(
        {
            "images": [{"id": index + 1} for index in range(len(images))],
            "categories": [{"id": 1, "name": "flame"}, {"id": 2, "name": "smoke"}],
            "annotations": ground_truth,
        }
    )
    evaluation = COCOeval_faster(reference, reference.loadRes(detections), "bbox")
    evaluation.run()

    def compute_mean_ap(iou_thresholds, max_area=np.inf):
        curves = [
            compute_precision_recall_curve(images, hazard, min_iou, max_area)
            for min_iou in iou_thresholds
            for hazard in (FLAME, SMOKE)
        ]
        return np.mean([curve.compute_average_precision() for curve in curves])

    strict_ap, ap50, _, small_ap = evaluation.stats[:4]
    assert 0 < small_ap < ap50 < 1
    assert compute_mean_ap([0.5]) == pytest.approx(ap50)
    assert compute_mean_ap(COCO_IOU_THRESHOLDS) == pytest.approx(strict_ap)
    assert compute_mean_ap(COCO_IOU_THRESHOLDS, MAX_SMALL_AREA) == pytest.approx(small_ap)


@pytest.mark.parametrize(("boxes", "expected"), [([SMALL_BOX, LARGE_BOX], 1), ([], 0)])
def test_average_precision_spans_zero_to_one(boxes, expected):
    assert compute_flame_ap(boxes) == expected


def test_hazard_without_ground_truth_has_no_curve():
    assert compute_precision_recall_curve([(GROUND_TRUTH, GROUND_TRUTH)], SMOKE) is None


@given(st.lists(st.sampled_from([SMALL_BOX, LARGE_BOX, UNMATCHED_BOX]), max_size=6))
def test_least_confident_false_positive_does_not_change_average_precision(boxes):
    assert compute_flame_ap([*boxes, UNMATCHED_BOX]) == pytest.approx(compute_flame_ap(boxes))
