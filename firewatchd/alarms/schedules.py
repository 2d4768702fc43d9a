"""Applies a camera's profiles, scheduled masks and permits by the clock."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime

from firewatchd.config.camera import CameraConfig
from firewatchd.config.node import NodeConfig

MIN_PLAUSIBLE_TIME = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
"""An earlier clock was never set, as on a board without a real-time clock."""


class CameraSchedule:
    """Calls `emit_event(type, **fields)` when a scheduled mask or a profile starts or ends.

    `active_entries` are those that the journal shows as started, as ("mask" or "profile", name).
    """

    def __init__(
        self, active_entries: Collection[tuple[str, str]], emit_event: Callable[..., None]
    ) -> None:
        self.settings: CameraConfig | None = None
        """The settings in force, with no schedule left in them."""
        self.active_masks: tuple[str, ...] = ()
        self.active_profiles: tuple[str, ...] = ()
        self._active_entries = set(active_entries)
        self._emit_event = emit_event
        self._inputs: tuple[object, ...] = ()

    def update(
        self,
        node: NodeConfig,
        camera: CameraConfig | None,
        permitted_masks: frozenset[str],
        unix_time: float,
        is_clock_synchronized: bool,
    ) -> None:
        """A mask hides a fire, so scheduled masks apply only if `is_clock_synchronized`."""
        inputs = (node, permitted_masks, unix_time // 60, is_clock_synchronized)
        previous_inputs, self._inputs = self._inputs, inputs
        if inputs == previous_inputs:
            return
        self.settings, self.active_profiles, scheduled_masks = None, (), set()
        if camera:
            time = node.get_schedule_time(unix_time) if unix_time > MIN_PLAUSIBLE_TIME else None
            mask_time = time if is_clock_synchronized else None
            masks = camera.resolve(mask_time, permitted_masks).masks
            self.settings = camera.resolve(time).model_copy(update={"masks": masks})
            self.active_profiles = tuple(camera.get_active_profiles(time))
            scheduled_masks = camera.resolve(mask_time).masks.keys() - camera.resolve(None).masks
        self.active_masks = tuple(sorted(scheduled_masks | permitted_masks))
        entries = {("mask", name) for name in scheduled_masks}
        entries |= {("profile", name) for name in self.active_profiles}
        for kind, name in sorted(self._active_entries - entries):
            self._emit_event(f"{kind}_end", sender="schedule", **{kind: name})
        for kind, name in sorted(entries - self._active_entries):
            self._emit_event(f"{kind}_start", sender="schedule", **{kind: name})
        self._active_entries = entries
