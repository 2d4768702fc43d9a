import sys
from typing import Annotated

import typer

from firewatchd.cli.config_option import DEFAULT_CONFIG, ConfigFile
from firewatchd.core.errors import UsageError


def command(
    config: ConfigFile = DEFAULT_CONFIG,
    show: Annotated[
        bool, typer.Option("--show", help="Print every setting in force, as JSON, without secrets.")
    ] = False,
) -> None:
    """Validates the configuration, and connects to nothing."""
    from firewatchd.config.consistency import find_errors, find_warnings
    from firewatchd.config.loader import load_config

    node_config = load_config(config)
    if errors := find_errors(node_config):
        raise UsageError("\n".join(f"{config}: {error}" for error in errors))
    for warning in find_warnings(node_config):
        print(f"{config}: warning: {warning}", file=sys.stderr)
    if show:
        print(node_config.model_dump_json(indent=2, exclude={"defaults"}))
    else:
        camera_count = len(node_config.cameras)
        plural = "s" * (camera_count > 1)
        print(f'{config}: valid. Node "{node_config.node}" has {camera_count} camera{plural}.')
