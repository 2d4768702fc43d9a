"""The MQTT output: retained state, events, commands, snapshots and Home Assistant discovery."""
