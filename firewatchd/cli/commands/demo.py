from typing import Annotated

import typer


def command(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[VIDEO_OR_URL]",
            help="Your own video file or camera, in place of the two rendered cameras.",
        ),
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Exit with 0 after the alarm, or with 1 if none comes.")
    ] = False,
) -> None:
    """Runs the daemon on a rendered fire, and prints what an alarm panel would receive."""
    from firewatchd.commissioning.demo.runner import run_demo

    run_demo(source, once)
