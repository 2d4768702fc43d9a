"""Reads streams and files, and decodes the frames that a pipeline requests."""
