"""What a pipeline needs of a camera's site adaptation."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from firewatchd.core.detections import Boxes
from firewatchd.core.results import EngineName
from firewatchd.vision.rbf import Floats


class SiteAdaptation(Protocol):
    """All boxes are xyxy, in fractions of the image."""

    def adjust_logits(
        self, engine: EngineName, features: Floats, hazards: NDArray[np.intp], boxes: Boxes
    ) -> Floats:
        """Returns (n,) logit offsets for candidates with (n, width) classifier `features`."""

    def get_alarm_delay(self, hazard: int, box: np.ndarray) -> float:
        """Returns the minimum seconds from a track's start to its alarm at `box`, or 0."""
