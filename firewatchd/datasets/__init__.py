"""YOLO and clip data sets, and generated video."""
