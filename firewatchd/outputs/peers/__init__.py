"""Supervision of other nodes through the broker, and the standby cameras that depend on it."""
