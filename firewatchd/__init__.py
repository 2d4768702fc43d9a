"""Fire and smoke detection for ordinary cameras."""

import os

# ONNX Runtime reads this when it is imported, whichever command or library imports it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
