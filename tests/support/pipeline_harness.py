"""Drives a `CameraPipeline` with rendered frames, as a live camera would answer its requests."""

import math

import cv2
import numpy as np

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.frame import Frame
from firewatchd.pipeline.camera_pipeline import CameraPipeline
from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS

KEYFRAME_INTERVAL_SECONDS = 2


class SimulatedCamera:
    """`scene(t)` returns a BGR image. Dense requests get `dense_scene`, like a main stream."""

    def __init__(
        self,
        scene,
        models,
        *,
        dense_scene=None,
        frame_rate=10,
        parameters=DEFAULT_PARAMETERS,
        scorer=None,
        adaptation=None,
        **settings,
    ):
        self.pipeline = CameraPipeline(
            DetectionSettings(**settings), models, None, adaptation, parameters, scorer
        )
        self._scene, self._dense_scene = scene, dense_scene or scene
        self._frame_rate = frame_rate
        self.now, self.dense_frame_count, self.results = 0.0, 0, []

    def process_next_frame(self):
        request = self.pipeline.request
        interval = 1 / self._frame_rate if request.is_dense else KEYFRAME_INTERVAL_SECONDS
        t = round(math.ceil(request.earliest / interval - 1e-6) * interval, 3)
        self.now = max(self.now, t)
        self.dense_frame_count += request.is_dense
        bgr = (self._dense_scene if request.is_dense else self._scene)(t)
        self.results.append(self.pipeline.process_frame(Frame.from_bgr(bgr, t)))
        return self.results[-1]

    def run_until(self, end_t):
        while self.now < end_t:
            self.process_next_frame()

    def wait_for_alarm(self, end_t, **expected_fields):
        """Returns the time of the first alarm with `expected_fields`, or None by `end_t`."""
        while self.now < end_t:
            for detection in self.process_next_frame().detections:
                fields = {"stage": "alarm"} | expected_fields
                if all(getattr(detection, name) == value for name, value in fields.items()):
                    return self.now
        return None

    def get_health(self, component):
        return next(each for each in self.results[-1].health if each.component == component)


def create_polygon(x1, y1, x2, y2, image_wh=(1, 1), **fields):
    """Returns the settings of a rectangular zone or mask, given in pixels of `image_wh`."""
    x1, y1, x2, y2 = np.divide((x1, y1, x2, y2), image_wh * 2).clip(0, 1).tolist()
    return {"polygon": [(x1, y1), (x2, y1), (x2, y2), (x1, y2)], **fields}


def enlarge_scene(scene, factor):
    return lambda t: cv2.resize(scene(t), None, fx=factor, fy=factor)
