"""Backup and restore of a node's configuration and state."""
