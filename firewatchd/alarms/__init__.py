"""Alarm latches, camera health, commands, the journal and evidence."""
