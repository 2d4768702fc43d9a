"""The `firewatchd` command."""

import importlib
import logging
import pkgutil
import sys
from typing import Annotated

import typer

from firewatchd.cli import commands
from firewatchd.core.errors import UserError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"firewatchd {version('firewatchd')}")
        raise typer.Exit


@app.callback()
def firewatchd(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Turns CCTV and night-vision cameras into fire and smoke detectors."""
    # The data set readers log what they skip and how they map classes, for standard error.
    logging.getLogger("firewatchd.datasets").setLevel(logging.INFO)
    if logging.lastResort:
        logging.lastResort.setLevel(logging.INFO)


for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").command)


def main() -> None:
    try:
        app(prog_name="firewatchd")
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
