"""Channels, shared memory and the messages that the daemon's processes exchange."""
