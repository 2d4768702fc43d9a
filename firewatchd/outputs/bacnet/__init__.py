"""A read-only BACnet/IP device with the alarm and fault of the node, its groups and its cameras."""
