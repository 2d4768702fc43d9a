from pathlib import Path
from typing import Annotated

import typer

from firewatchd.cli.config_option import DEFAULT_CONFIG, ConfigFile
from firewatchd.core.errors import UserError


def command(
    archive: Annotated[
        Path, typer.Argument(description="The file to write, such as backup.tar.gz.")
    ],
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Saves the configuration and the state in one archive. The daemon may be running."""
    from firewatchd.alarms.backup.archive import write_backup

    try:
        summary = write_backup(config, archive)
    except OSError as error:
        raise UserError(f"{error.filename or archive}: {error.strerror}") from None
    print(
        f"Wrote {archive} (configuration files: {summary.config_file_count}, state files: "
        f"{summary.state_file_count}). It holds passwords and images, so keep it private."
    )
    for path in summary.external_files:
        print(f"Not included, since it is outside the configuration's directory: {path}")
