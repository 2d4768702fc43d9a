"""The thresholds of the temporal decision, by hazard and sensitivity."""

from dataclasses import replace

from pydantic import NonNegativeFloat, PositiveFloat
from pydantic.dataclasses import dataclass

from firewatchd.core.results import Hazard

SENSITIVITY_OFFSETS = {"low": 0.12, "normal": 0.0, "high": -0.12}
"""Added to the confidence that starts a track, and to the one that a still image needs."""
SENSITIVITY_LOGIT_OFFSETS = {"low": 1.0, "normal": 0.0, "high": -0.5}
"""Added to `decision_logit`."""


@dataclass(frozen=True, slots=True)
class ConfirmationThresholds:
    """What a track of one hazard must show to be confirmed."""

    duration_seconds: PositiveFloat
    """The least time from the first matched observation to the confirmation, by default."""
    sample_interval_seconds: PositiveFloat
    """Between the observations of a verifying track."""
    activation_threshold: PositiveFloat
    """The confidence at which one detection starts a track, or a new verification."""
    decision_logit: float
    """A score above it is evidence for a fire, and a score below it evidence against one."""
    reject_margin: PositiveFloat
    """A score this far below `decision_logit` ends a verification at once."""
    static_shape_change: NonNegativeFloat
    """A suppressed track that changes less waits `static_cooldown_seconds` longer."""


@dataclass(frozen=True, slots=True)
class ConfirmationParameters:
    """The parameters of `ConfirmationPolicy`. A margin is a score's logit less `decision_logit`."""

    flame: ConfirmationThresholds = ConfirmationThresholds(
        duration_seconds=2.6,
        sample_interval_seconds=0.2,
        activation_threshold=0.35,
        decision_logit=0.3,
        reject_margin=2.0,
        static_shape_change=0.06,
    )
    smoke: ConfirmationThresholds = ConfirmationThresholds(
        duration_seconds=4.0,
        sample_interval_seconds=0.4,
        activation_threshold=0.4,
        decision_logit=-0.7,
        reject_margin=2.0,
        static_shape_change=0.035,
    )
    threshold_offset: float = 0.0
    """Added to every `decision_logit`, to measure or mine at another operating point."""
    strong_margin: PositiveFloat = 1.0
    """The margin that confirms in the least time. Half of it takes twice as long."""
    max_margin_ratio: PositiveFloat = 2.0
    """A margin counts up to this multiple of `strong_margin`, so no single score outweighs time."""
    prealarm_ratio: PositiveFloat = 0.4
    """The fraction of the confirmation window after which a positive margin is a pre-alarm."""
    timeout_factor: PositiveFloat = 1.25
    """A verification without evidence ends after this multiple of `duration_seconds`."""
    max_verification_seconds: PositiveFloat = 60.0
    initial_cooldown_seconds: PositiveFloat = 0.5
    """Between a rejection and the next verification. It doubles with each rejection."""
    max_cooldown_seconds: PositiveFloat = 8.0
    static_cooldown_seconds: NonNegativeFloat = 30.0
    cooldown_confidence_gain: PositiveFloat = 0.15
    """A confidence this far above the highest one before the rejection ends the cooldown."""
    lost_seconds: PositiveFloat = 5.0
    """A confirmed track that is unmatched for this long must be confirmed again."""

    def get_thresholds(self, hazard: Hazard, sensitivity: str) -> ConfirmationThresholds:
        """Returns the thresholds of `hazard` at `sensitivity` ("low", "normal" or "high")."""
        thresholds = self.flame if hazard == "flame" else self.smoke
        logit_offset = SENSITIVITY_LOGIT_OFFSETS[sensitivity] + self.threshold_offset
        return replace(
            thresholds,
            activation_threshold=thresholds.activation_threshold + SENSITIVITY_OFFSETS[sensitivity],
            decision_logit=thresholds.decision_logit + logit_offset,
        )
