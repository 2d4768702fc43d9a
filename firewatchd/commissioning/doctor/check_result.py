"""The result of one check of `doctor`."""

from dataclasses import dataclass, field

from firewatchd.config.secrets import redact_secrets


@dataclass(slots=True)
class CheckResult:
    subject: str
    details: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """Should be fixed, but a fire would still alarm."""
    problems: list[str] = field(default_factory=list)
    """Each with its fix."""

    def __str__(self) -> str:
        mark = "FAIL" if self.problems else "ok"
        lines = [*self.details, *self.problems, *(f"note: {warning}" for warning in self.warnings)]
        return redact_secrets(f"{mark:6}{self.subject}: " + "\n      ".join(lines))
