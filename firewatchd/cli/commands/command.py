import os
import pwd
from contextlib import suppress
from typing import Annotated

import typer

from firewatchd.cli.config_option import DEFAULT_CONFIG, ConfigFile


def command(
    text: Annotated[
        list[str], typer.Argument(description="Such as: reset, acknowledge, or disable 1h REASON.")
    ],
    config: ConfigFile = DEFAULT_CONFIG,
    camera: Annotated[
        str | None, typer.Option(metavar="ID", description="Only this camera. The default is all.")
    ] = None,
) -> None:
    """Sends any MQTT command to the local daemon, without a broker."""
    from firewatchd.alarms.walk_test_record import read_walk_test_records
    from firewatchd.cli.journal_reports import print_events, print_walk_test_records
    from firewatchd.config.loader import load_config, read_node_location
    from firewatchd.daemon.control_socket import send_command

    _, state_dir = read_node_location(config)
    events = send_command(state_dir, camera, " ".join(text), _get_user_name())
    print_events(events)
    end_times = {event.camera: event.ts for event in events if event.type == "walk_test_end"}
    if end_times:
        node_config = load_config(config, skip_invalid_cameras=True)
        camera_ids = [camera_id for camera_id in node_config.cameras if camera_id in end_times]
        records = read_walk_test_records(state_dir, camera_ids)
        for record in records:
            # On a slow disk, the end event is not in the journal yet.
            record.ended = end_times[record.camera]
        print()
        print_walk_test_records(records, node_config)


def _get_user_name() -> str:
    """Returns the name of the user who ran the command, also through sudo."""
    with suppress(KeyError):
        return os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    return f"uid {os.getuid()}"
