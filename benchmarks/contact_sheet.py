"""One image that shows why a clip was missed, or why it alarmed."""

import cv2
import numpy as np

from firewatchd.capture.file_source import FileFrameSource
from firewatchd.core.frame_request import FrameRequest

COLUMN_COUNT, ROW_COUNT, CELL_WH = 3, 2, (480, 270)
FALSE_ALARM_SPAN_SECONDS = 4.0
BOX_COLOR = (255, 0, 255)


def write_contact_sheet(result, path):
    """Draws frames of a `ClipResult`: up to its false alarm, or from its missed fire's onset."""
    start_t, end_t = result.clip.onset_seconds, result.scan_result.seconds - 1
    alarm = None
    if result.counted_alarms:
        end_t, alarm = result.counted_alarms[0]
        start_t = max(end_t - FALSE_ALARM_SPAN_SECONDS, 0)
    cells = np.zeros((ROW_COUNT * COLUMN_COUNT, *CELL_WH[::-1], 3), np.uint8)
    with FileFrameSource(result.clip.path) as source:
        for cell, t in zip(cells, np.linspace(start_t, end_t, len(cells)), strict=True):
            if not (frame := source.read_frame(FrameRequest(t))):
                break
            cell[:], label = frame.to_bgr(size_wh=CELL_WH), f"{frame.t:.1f} s"
            if alarm:
                corners = np.reshape(alarm.box, (2, 2)) * np.divide(CELL_WH, frame.resolution_wh)
                cv2.rectangle(cell, *corners.astype(int).tolist(), BOX_COLOR, 1)
                label += f", {alarm.hazard}"
            cv2.putText(cell, label, (6, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, BOX_COLOR, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(path, np.vstack([np.hstack(row) for row in np.split(cells, ROW_COUNT)]))
