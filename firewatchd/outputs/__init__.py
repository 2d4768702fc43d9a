"""The outputs: MQTT, Modbus, BACnet, notifications, metrics, and the supervision of peers."""
