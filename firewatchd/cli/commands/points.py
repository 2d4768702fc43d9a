import sys

from firewatchd.cli.config_option import DEFAULT_CONFIG, ConfigFile


def command(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Prints the point list as CSV: MQTT topics, Modbus registers and BACnet objects."""
    from firewatchd.alarms.export import write_csv_rows
    from firewatchd.config.loader import load_config
    from firewatchd.outputs.point_list import Point, list_points

    node_config = load_config(config)
    write_csv_rows(Point._fields, list_points(node_config), sys.stdout)
    for camera_id, camera in node_config.cameras.items():
        if node_config.modbus and not camera.modbus_address:
            print(f"{camera_id}: has no modbus_address, and so no register.", file=sys.stderr)
