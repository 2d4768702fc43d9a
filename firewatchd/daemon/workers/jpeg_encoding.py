"""Encodes a frame as a JPEG: an alarm's snapshot, and the console's preview."""

from dataclasses import replace

import cv2

from firewatchd.core.frame import Frame, Pixels
from firewatchd.core.results import FrameResult

SNAPSHOT_WIDTH = 1920
PREVIEW_WIDTH = 640


def encode_snapshot(frame: Frame, result: FrameResult | None, caption: str) -> bytes:
    bgr = _convert_to_bgr(frame, SNAPSHOT_WIDTH)
    if result and result.detections:
        from firewatchd.vision.annotation import draw_detections

        scale_x, scale_y = (bgr.shape[1 - axis] / result.resolution_wh[axis] for axis in (0, 1))
        detections = []
        for detection in result.detections:
            x1, y1, x2, y2 = detection.box
            box = round(x1 * scale_x), round(y1 * scale_y), round(x2 * scale_x), round(y2 * scale_y)
            detections.append(replace(detection, box=box))
        bgr = draw_detections(bgr, detections)
    return _encode_jpeg(_draw_caption(bgr, caption), quality=88)


def encode_preview(frame: Frame, caption: str | None = None) -> bytes:
    bgr = _convert_to_bgr(frame, PREVIEW_WIDTH)
    return _encode_jpeg(_draw_caption(bgr, caption) if caption else bgr, quality=75)


def _draw_caption(bgr: Pixels, caption: str) -> Pixels:
    """Draws white text on a black box at the bottom left, and keeps the image's size."""
    height, width = bgr.shape[:2]
    font, font_size = cv2.FontFace("sans"), max(11, width // 60)
    text_width = cv2.getTextSize((0, 0), caption, (0, 0), font, font_size)[2]
    margin = font_size // 2
    bgr[max(0, height - font_size - 2 * margin) :, : text_width + 2 * margin] = 0
    cv2.putText(bgr, caption, (margin, height - margin), (255, 255, 255), font, font_size)
    return bgr


def _convert_to_bgr(frame: Frame, max_width: int) -> Pixels:
    width, height = frame.resolution_wh
    scale = min(1.0, max_width / width)
    return frame.to_bgr(size_wh=(round(width * scale), max(1, round(height * scale))))


def _encode_jpeg(bgr: Pixels, quality: int) -> bytes:
    return bytes(cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1])
