import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from firewatchd.cli.config_option import DEFAULT_CONFIG, ConfigFile
from firewatchd.core.errors import UsageError

CAMERAS_HELP = (
    "Stream URLs, addresses to ask over ONVIF (HOST or HOST:PORT), or CSV files of both. "
    "NAME=URL names a camera."
)


def command(
    cameras: Annotated[list[str], typer.Argument(metavar="CAMERA", help=CAMERAS_HELP)],
    config: ConfigFile = DEFAULT_CONFIG,
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="The broker. Default: mqtt://127.0.0.1:1883.")
    ] = None,
    node: Annotated[
        str | None, typer.Option(metavar="NAME", help="The node's name. Default: the host's.")
    ] = None,
    state_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Default: /var/lib/firewatchd for a file in /etc, or else state/ beside the file.",
        ),
    ] = None,
    console: Annotated[
        bool, typer.Option("--console", help="Turn on the web console, with a password.")
    ] = False,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Any key of the main file: modbus.listen=0.0.0.0:502.",
        ),
    ] = None,
    user: Annotated[
        str, typer.Option(metavar="NAME", help="The user of cameras that are given without one.")
    ] = "",
    password: Annotated[
        str,
        typer.Option(
            metavar="TEXT",
            envvar="FIREWATCHD_CAMERA_PASSWORD",
            help="Its password. Left out, it is asked for.",
        ),
    ] = "",
) -> None:
    """Writes a configuration for a list of cameras, or updates one that exists."""
    from firewatchd.commissioning.init import camera_list
    from firewatchd.commissioning.init.config_writer import (
        load_existing_config,
        write_configuration,
    )
    from firewatchd.commissioning.init.node_options import NodeOptions

    notes: list[str] = []
    specs = camera_list.read_camera_specs(cameras, notes)
    for note in notes:
        print(note, file=sys.stderr)
    if password and not user:
        raise UsageError("a password needs --user beside it")
    if user and not password:
        if not sys.stdin.isatty():
            raise UsageError("--user needs --password, or FIREWATCHD_CAMERA_PASSWORD")
        password = typer.prompt(f"Password of {user}", hide_input=True, err=True)

    options = NodeOptions(node, mqtt, state_dir, console, tuple(assignments or ()))
    existing = load_existing_config(config)
    specs = camera_list.select_node_cameras(
        specs, options.get_node_name(existing), existing.cameras if existing else (), notes := []
    )
    for note in notes:
        print(note, file=sys.stderr)
    specs = [camera_list.apply_default_credentials(spec, user, password) for spec in specs]
    if any(spec.url.lower().startswith("onvif:") for spec in specs):
        from firewatchd.commissioning.init.onvif_discovery import expand_onvif_specs

        specs = expand_onvif_specs(specs, notes := [])
        for note in notes:
            print(note, file=sys.stderr)
    print("\n".join(write_configuration(config, specs, options, existing)))
    print(f"Next: firewatchd doctor -c {shlex.quote(str(config))}")
