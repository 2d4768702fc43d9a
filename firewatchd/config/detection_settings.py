"""What a camera detects, in which regions, and at which times."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from firewatchd.config.field_types import Choice, CommaSeparated, ConfigModel, Seconds
from firewatchd.config.schedule import ScheduleTime, is_schedule_active, parse_window
from firewatchd.core.results import HAZARDS, Hazard

MAX_REGIONS = 64
MAX_PROFILES = 16
MAX_VERTICES = 200
MAX_DELAY_SECONDS = 600

SensitivityLevel = Literal["low", "normal", "high"]
SENSITIVITY_LEVELS: tuple[SensitivityLevel, ...] = get_args(SensitivityLevel)
"""In ascending order."""


def _check_fraction(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError("vertices are fractions of the image from 0 to 1, not pixels")
    return value


def _parse_sensitivity(value: Any) -> Any:
    if not isinstance(value, dict):
        return _parse_level(value)
    levels = {str(hazard).lower(): _parse_level(level) for hazard, level in value.items()}
    if not levels.keys() <= set(HAZARDS):
        raise ValueError("the hazards are flame and smoke, as in {smoke: low}")
    return levels


def _parse_level(value: Any) -> str:
    if (level := str(value).strip().lower()) not in SENSITIVITY_LEVELS:
        raise ValueError("choose 'low', 'normal' or 'high'")
    return level


def _wrap_single_window(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _check_windows(windows: tuple[str, ...]) -> tuple[str, ...]:
    for window in windows:
        parse_window(window)
    return windows


Fraction = Annotated[float, AfterValidator(_check_fraction)]
Hazards = Annotated[tuple[Choice[Hazard], ...], Field(min_length=1), CommaSeparated]
Sensitivity = Annotated[
    SensitivityLevel | dict[Hazard, SensitivityLevel], BeforeValidator(_parse_sensitivity)
]
Schedule = Annotated[
    tuple[str, ...],
    AfterValidator(_check_windows),
    BeforeValidator(_wrap_single_window, json_schema_input_type=str | list[str]),
]


def _get_level(sensitivity: Sensitivity | None, hazard: Hazard) -> SensitivityLevel | None:
    return sensitivity.get(hazard) if isinstance(sensitivity, dict) else sensitivity


class RegionConfig(ConfigModel):
    """A zone or a mask."""

    polygon: tuple[tuple[Fraction, Fraction], ...] = Field(
        max_length=MAX_VERTICES,
        description="Vertices as [x, y], in fractions of the image from its top left.",
    )
    hazards: Hazards = Field(default=HAZARDS, description="The hazards that it applies to.")
    delay: Seconds | None = Field(
        default=None,
        ge=0,
        le=MAX_DELAY_SECONDS,
        description="How long a fire must last here to alarm.",
    )
    schedule: Schedule = Field(
        default=(),
        description='When it applies: "mon-fri 22:00-06:00", "always" (the default) or "never".',
    )

    @field_validator("polygon")
    @classmethod
    def _check_has_area(cls, vertices: tuple[tuple[float, float], ...]) -> Any:
        edges = [(x - vertices[0][0], y - vertices[0][1]) for x, y in vertices]
        if not any(abs(x1 * y2 - y1 * x2) > 1e-9 for x1, y1 in edges for x2, y2 in edges):
            raise ValueError("give three or more vertices that are not on one line")
        return vertices

    @field_validator("delay", mode="before")
    @classmethod
    def _parse_no_delay(cls, delay: Any) -> Any:
        return None if isinstance(delay, str) and delay.strip().lower() == "none" else delay


class ProfileConfig(ConfigModel):
    """Settings that replace the camera's own while the schedule is active."""

    schedule: Schedule = Field(min_length=1, description='Such as "mon-fri 06:00-22:00".')
    sensitivity: Sensitivity | None = None
    hazards: Hazards | None = None


class DetectionSettings(ConfigModel):
    """What a camera detects, and where."""

    sensitivity: Sensitivity = Field(
        default="normal", description="One level, or a level for each hazard: {smoke: low}."
    )
    hazards: Hazards = HAZARDS
    engine: Choice[Literal["auto", "detector", "asvm"]] = Field(
        default="auto", description="auto uses the detector, and A-SVM if the detector fails."
    )
    verify: bool = Field(
        default=True, description="Use the crop classifier and the semantic verifier."
    )
    fixed_view: bool = Field(default=True, description="false for a camera that pans or zooms.")
    zones: dict[str, RegionConfig] = Field(
        default={},
        max_length=MAX_REGIONS,
        description="Named regions. The rest of the image is still monitored.",
    )
    masks: dict[str, RegionConfig] = Field(
        default={},
        max_length=MAX_REGIONS,
        description="Regions in which alarms are suppressed or, with a delay, delayed.",
    )
    profiles: dict[str, ProfileConfig] = Field(
        default={}, max_length=MAX_PROFILES, description="Settings that follow a schedule."
    )

    def get_sensitivity(self, hazard: Hazard) -> SensitivityLevel:
        return _get_level(self.sensitivity, hazard) or "normal"

    def get_active_profiles(self, time: ScheduleTime | None) -> list[str]:
        """Returns the names of the profiles that apply at `time` (None: the time is unknown)."""
        return [
            name
            for name, profile in self.profiles.items()
            if is_schedule_active(profile.schedule, time)
        ]

    def resolve(self, time: ScheduleTime | None, permitted_masks: Collection[str] = ()) -> Self:
        """Returns the settings in force at `time`, with no profile or schedule left in them.

        With `time` None, nothing scheduled is active. The masks named in `permitted_masks` are
        active whatever their schedule. Where active profiles disagree, the highest sensitivity
        and the union of their hazards apply.
        """
        profiles = [self.profiles[name] for name in self.get_active_profiles(time)]
        update: dict[str, Any] = {
            "zones": _select_active_regions(self.zones, time, ()),
            "masks": _select_active_regions(self.masks, time, permitted_masks),
            "profiles": {},
        }
        if any(profile.sensitivity for profile in profiles):
            update["sensitivity"] = {
                hazard: max(
                    filter(None, (_get_level(profile.sensitivity, hazard) for profile in profiles)),
                    key=SENSITIVITY_LEVELS.index,
                    default=self.get_sensitivity(hazard),
                )
                for hazard in HAZARDS
            }
        if hazards := {hazard for profile in profiles for hazard in profile.hazards or ()}:
            update["hazards"] = tuple(hazard for hazard in HAZARDS if hazard in hazards)
        return self.model_copy(update=update)

    def list_schedule_windows(self) -> list[str]:
        """Returns the windows of all zones, masks and profiles."""
        scheduled: list[RegionConfig | ProfileConfig] = [
            *self.zones.values(),
            *self.masks.values(),
            *self.profiles.values(),
        ]
        return [window for item in scheduled for window in item.schedule]


def _select_active_regions(
    regions: dict[str, RegionConfig], time: ScheduleTime | None, forced_names: Collection[str]
) -> dict[str, RegionConfig]:
    return {
        name: region.model_copy(update={"schedule": ()}) if region.schedule else region
        for name, region in regions.items()
        if name in forced_names or is_schedule_active(region.schedule, time)
    }
