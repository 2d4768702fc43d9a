from typing import Annotated

import typer

from firewatchd.cli.config_option import DEFAULT_CONFIG, ConfigFile


def command(
    config: ConfigFile = DEFAULT_CONFIG,
    notify: Annotated[
        bool, typer.Option("--notify", description="Send a test to each notification and webhook.")
    ] = False,
) -> None:
    """Tries each camera, the broker and this machine, and says what to fix.

    It is safe beside a running daemon, and exits 1 if it finds a problem.
    """
    from firewatchd.config.loader import load_config

    loaded = load_config(config)

    from firewatchd.commissioning.doctor.checks import run_checks

    problems = 0
    for verdict in run_checks(loaded, notify):
        print(verdict, flush=True)
        problems += len(verdict.problems)
    if problems:
        print(f"\n{problems} problem{'s' * (problems > 1)} to fix.")
        raise typer.Exit(1)
    print("\nNo problems.")
