"""Offline image enhancement, after SemaFire-YOLO."""
