"""The confidence scale to which both engines are calibrated."""

DECISION_THRESHOLD = 0.5
"""A detection from this confidence counts as positive."""
MIN_CONFIDENCE = 0.2
"""A detection below this confidence is not evidence, even for an existing track."""
