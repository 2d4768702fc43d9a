"""One camera in one of the usual open designs, on one thread, until it is killed.

    python -m benchmarks.cameras_peer bare|yolo|gated URL [ONNX]

`bare` decodes every frame. `yolo` also runs YOLO11n on five frames a second. `gated` follows
Frigate: it detects motion in those five, and runs YOLO11n on one square around each cluster.
It prints the number of decoded frames as it goes.
"""

import os
import sys

os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "rtsp_transport;tcp"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import numpy as np

FRAME_STEP = 5
"""Of 25 frames a second."""
MOTION_HEIGHT, MOTION_THRESHOLD, MOTION_AREA, MOTION_ALPHA = 100, 30, 10, 0.01
REGION_SIZE = 320
REGION_MARGIN = 1.35


class YoloDetector:
    def __init__(self, path):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        (self.input,) = self.session.get_inputs()

    def __call__(self, bgr):
        size_wh = self.input.shape[:1:-1]
        blob = cv2.dnn.blobFromImage(bgr, 1 / 255, size_wh, swapRB=True)
        rows = self.session.run(None, {self.input.name: blob})[0][0]
        scores = rows[4:].max(axis=0)
        return cv2.dnn.NMSBoxes(rows[:4, scores > 0.25].T, scores[scores > 0.25], 0.25, 0.45)


class MotionGatedDetector:
    def __init__(self, path):
        self.detect, self.background = YoloDetector(path), None

    def __call__(self, bgr):
        height, width = bgr.shape[:2]
        regions = []
        for x, y, w, h in sorted(self._find_motion_boxes(bgr), key=lambda box: -max(box[2:])):
            center_x, center_y = x + w / 2, y + h / 2
            if not any(0 <= center_x - a <= s and 0 <= center_y - b <= s for a, b, s in regions):
                side = int(min(height, max(REGION_SIZE, REGION_MARGIN * max(w, h))))
                left = int(np.clip(center_x - side / 2, 0, width - side))
                top = int(np.clip(center_y - side / 2, 0, height - side))
                regions.append((left, top, side))
                self.detect(bgr[top : top + side, left : left + side])

    def _find_motion_boxes(self, bgr):
        """Returns xywh boxes in the pixels of `bgr`."""
        scale = bgr.shape[0] / MOTION_HEIGHT
        size_wh = round(bgr.shape[1] / scale), MOTION_HEIGHT
        small = cv2.resize(bgr, size_wh, interpolation=cv2.INTER_NEAREST)
        gray = cv2.GaussianBlur(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), (3, 3), 1)
        if self.background is None:
            self.background = gray.astype(np.float32)
        has_moved = cv2.absdiff(gray, cv2.convertScaleAbs(self.background)) > MOTION_THRESHOLD
        cv2.accumulateWeighted(gray, self.background, MOTION_ALPHA)
        mask = cv2.dilate(has_moved.astype(np.uint8), None)
        contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        boxes = [cv2.boundingRect(c) for c in contours if cv2.contourArea(c) > MOTION_AREA]
        return np.multiply(boxes, scale).tolist()


def main(design, url, model_path=None):
    cv2.setNumThreads(0)
    create_detector = {"bare": None, "yolo": YoloDetector, "gated": MotionGatedDetector}[design]
    detect = create_detector and create_detector(model_path)
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    frame_count = 0
    while capture.grab():  # Decodes, without the conversion to BGR that read() would add.
        frame_count += 1
        if frame_count % FRAME_STEP == 0:
            if detect:
                detect(capture.retrieve()[1])
            print(frame_count, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
