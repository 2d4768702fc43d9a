from pathlib import Path
from typing import Annotated

import typer

from firewatchd.cli.config_option import DEFAULT_CONFIG, ConfigFile
from firewatchd.core.errors import UsageError, UserError


def command(
    archive: Annotated[Path, typer.Argument(description="A file that `firewatchd backup` wrote.")],
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Restores the configuration and the state from a backup. Stop the daemon first."""
    from firewatchd.alarms.backup.restore import restore_backup
    from firewatchd.config.loader import load_config

    try:
        summary = restore_backup(archive, config)
    except OSError as error:
        raise UserError(f"{error.filename or archive}: {error.strerror}") from None
    manifest = summary.manifest
    print(f"Restored {manifest.node} of {manifest.created} to {config} and {summary.state_dir}.")
    for camera_id in summary.dropped_latches:
        print(f"{camera_id}: its alarm in the backup is in the history, and is not latched again.")
    for directory in summary.displaced_directories:
        print(f"The files that were replaced are in {directory}. Delete it when no longer needed.")
    try:
        load_config(config)
    except UsageError as error:
        print(f"Fix this before starting the daemon:\n{error}")
