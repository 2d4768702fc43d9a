"""Checks that something can detect each of a camera's hazards."""

from collections.abc import Collection
from dataclasses import dataclass

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.health import Component, ComponentHealth
from firewatchd.core.results import Hazard


@dataclass(frozen=True, slots=True)
class Coverage:
    monitored_hazards: tuple[Hazard, ...]
    health: ComponentHealth


def compute_coverage(
    settings: DetectionSettings,
    supported_hazards: Collection[Hazard],
    masked_hazards: Collection[Hazard],
) -> Coverage:
    """`supported_hazards` are the engine's; `masked_hazards` are silenced in the whole image."""
    required = settings.hazards
    if settings.engine == "asvm" and "hazards" not in settings.model_fields_set:
        required = ("flame",)
    unsupported = [hazard for hazard in required if hazard not in supported_hazards]
    masked = [hazard for hazard in required if hazard in masked_hazards]
    monitored = tuple(hazard for hazard in required if hazard not in unsupported + masked)
    report = ComponentHealth.degraded if monitored else ComponentHealth.failed
    if masked:
        detail = (
            f"masks silence {' and '.join(masked)} in the whole image. "
            "Make them smaller, or give them a `delay`."
        )
        return Coverage(monitored, report(Component.COVERAGE, "masked", detail))
    if unsupported:
        detail = (
            f"the engine in use does not detect {' or '.join(unsupported)}. "
            "Change `engine` or `model`, or take the hazard out of `hazards`."
        )
        return Coverage(monitored, report(Component.COVERAGE, "hazard_unsupported", detail))
    return Coverage(monitored, ComponentHealth.ok(Component.COVERAGE))
