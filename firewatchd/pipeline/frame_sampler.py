"""Decides which frame a camera's pipeline processes next, and whether it gets a full scan."""

import math
from collections.abc import Sequence

from firewatchd.core.frame_request import FrameRequest
from firewatchd.pipeline.parameters import SamplingParameters
from firewatchd.pipeline.track import Track


class FrameSampler:
    """Requests keyframes while no track is verifying, and densely spaced frames otherwise."""

    def __init__(self, parameters: SamplingParameters) -> None:
        self._parameters = parameters
        self.request = FrameRequest(0.0, parameters.keyframe_wait_seconds)
        self.newest_t = -math.inf
        """The stream time of the newest frame so far. A lookback frame is older."""
        self._full_scan_t = -math.inf
        self._skipped_start_t = self._skipped_end_t = 0.0
        """The time span that the last wait for a keyframe skipped."""
        self._lookback_verifications: set[tuple[int, float]] = set()
        """The track id and start time of each verification that has had its lookback."""

    def is_full_scan_due(self, t: float) -> bool:
        """Whether the frame at stream time `t`, which answers `request`, gets a full scan."""
        due_t = self._full_scan_t + self._parameters.full_scan_interval_seconds
        return not self.request.is_dense or t >= due_t

    def record_frame(self, t: float, is_full_scan: bool) -> None:
        if not self.request.is_dense:
            self._skipped_start_t, self._skipped_end_t = max(self.newest_t, 0.0), t
        if is_full_scan:
            self._full_scan_t = t
        self.newest_t = max(self.newest_t, t)

    def update_request(self, t: float, verifying: Sequence[Track], engine_name: str) -> None:
        """Sets `request` after the frame at stream time `t`, for the tracks in `verifying`."""
        parameters = self._parameters
        if not verifying:
            earliest_t = max(
                self._full_scan_t + parameters.full_scan_interval_seconds,
                self.newest_t + parameters.min_interval_seconds,
            )
            self.request = FrameRequest(earliest_t, parameters.keyframe_wait_seconds)
            return
        interval = min(track.thresholds.sample_interval_seconds for track in verifying)
        start_t, end_t = self._skipped_start_t, self._skipped_end_t
        if self._register_lookbacks(verifying) and end_t - start_t > 2 * interval:
            # The fire may have started at any time since the previous frame, and that time counts.
            self._skipped_start_t = end_t
            self.request = FrameRequest(
                max(start_t + interval, end_t - parameters.lookback_seconds)
            )
            return
        lookback_interval = parameters.lookback_interval_seconds if engine_name == "detector" else 0
        lookback_t = t + max(interval, lookback_interval)
        if t < self.newest_t and lookback_t < end_t - interval / 2:
            self.request = FrameRequest(lookback_t)
        else:
            self.request = FrameRequest(self.newest_t + interval)

    def _register_lookbacks(self, verifying: Sequence[Track]) -> bool:
        """Returns whether a verification has now passed its first observations.

        Those cost a few decoded frames, while a lookback costs seconds of them.
        """
        probed = {
            (track.track_id, track.status.verification_start_t)
            for track in verifying
            if len(track.get_verification_observations())
            >= self._parameters.observations_before_lookback
        }
        has_new_verification = not probed <= self._lookback_verifications
        self._lookback_verifications = probed
        return has_new_verification
