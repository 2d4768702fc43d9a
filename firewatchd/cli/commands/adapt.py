import json
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from firewatchd.cli.config_option import DEFAULT_CONFIG, ConfigFile
from firewatchd.cli.scan_options import SplitOption, load_camera_config
from firewatchd.core.errors import UsageError

if TYPE_CHECKING:
    from firewatchd.adaptation.manager import AdaptationManager

MAX_NAMED_SOURCES = 3
ROW_FORMAT = "{number:>3}  {ts}  {harmless} harmless, {fire} fire crops  {source}"


def command(
    camera: Annotated[str, Option(metavar="ID", help="The camera to adapt.")],
    paths: Annotated[
        list[Path] | None,
        Argument(help="Its videos, images or directories with no fire, or a YOLO data set."),
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    fire: Annotated[list[Path] | None, Option(help="Footage in which a flame burns.")] = None,
    live: Annotated[
        float | None,
        Option(min=1, max=86_400, metavar="SECONDS", help="Read the camera, with no fire in view."),
    ] = None,
    burning: Annotated[bool, Option("--burning", help="With --live: a test fire burns.")] = False,
    frames: Annotated[int, Option(min=1, max=1000, help="To take from each source.")] = 90,
    split: SplitOption = None,
    approve: Annotated[
        str | None, Option(metavar="EVENT_ID", help="Learn a false alarm's sample.")
    ] = None,
    discard: Annotated[
        str | None, Option(metavar="EVENT_ID", help="Delete a false alarm's sample.")
    ] = None,
    undo: Annotated[int | None, Option(metavar="N", help="Undo an adaptation.")] = None,
    refit: Annotated[bool, Option("--refit", help="Fit all adaptations again.")] = False,
    show_list: Annotated[bool, Option("--list", help="Show the adaptations and samples.")] = False,
    as_json: Annotated[bool, Option("--json", help="With --list: one object for each.")] = False,
) -> None:
    """Adapts a camera to its site, from footage or from false alarms."""
    paths, fire = paths or [], fire or []
    actions = [option is not None for option in (approve, discard, undo)]
    if sum([*actions, refit, show_list, bool(paths or fire or live)]) != 1:
        raise UsageError(
            "give one of: footage (PATH, --fire, --live), --approve, --discard, --undo, --refit "
            "or --list"
        )
    if (burning and not live) or (as_json and not show_list):
        raise UsageError("--burning goes with --live, and --json with --list")

    from firewatchd.adaptation.footage import read_file_frames, read_live_frames
    from firewatchd.adaptation.manager import AdaptationManager
    from firewatchd.alarms.journal.database import append_event
    from firewatchd.capture.stream_config import StreamConfig
    from firewatchd.inference.model_registry import ModelRegistry

    node_config = load_camera_config(config, camera)
    camera_config = node_config.cameras[camera]

    def record_event(event_type: str, message: str, alarm_id: str | None) -> None:
        append_event(node_config.state_dir, event_type, camera, detail=message, alarm_id=alarm_id)

    models = ModelRegistry(node_config.model, "cpu")  # A GPU takes longer to start than a fit.
    camera_directory = node_config.get_camera_directory(camera)
    manager = AdaptationManager(camera_directory, camera_config, models, record_event)
    if show_list:
        _print_adaptations(manager, as_json)
    elif approve is not None:
        print(manager.approve_sample(approve))
    elif discard is not None:
        print(manager.discard_sample(discard))
    elif undo is not None:
        print(manager.undo_set(undo))
    elif refit:
        print(manager.refit())
    else:
        labeled_frames = chain(
            read_file_frames(paths, False, frames, split, camera_config.rotate),
            read_file_frames(fire, True, frames, split, camera_config.rotate),
        )
        names = [path.absolute().name for path in paths + fire]
        if live:
            streams = StreamConfig.from_config(camera_config)
            labeled_frames = chain(labeled_frames, read_live_frames(streams, live, burning, frames))
            names.append(f"{live:g} s of the live camera")
        source = ", ".join(names[:MAX_NAMED_SOURCES]) + " and more" * (
            len(names) > MAX_NAMED_SOURCES
        )
        print(manager.adapt_to_frames(labeled_frames, source))


def _print_adaptations(manager: AdaptationManager, as_json: bool) -> None:
    descriptions = list(manager.describe_sets())
    for description in descriptions:
        if as_json:
            print(json.dumps(description))
        else:
            delay_seconds = description.get("delay_seconds")
            note = (
                f" (only delays an alarm, by at most {delay_seconds:g} s)" if delay_seconds else ""
            )
            print(ROW_FORMAT.format_map(description) + note)
    if as_json:
        return
    if not descriptions:
        print("No adaptations.")
    for event_id in manager.list_pending_samples():
        print(f"Waiting for --approve or --discard: {event_id}")
