from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from firewatchd.cli import scan_options


def command(
    paths: Annotated[
        list[Path],
        Argument(help="Fire-free videos, directories of them, or directories with a clips.csv."),
    ],
    output_directory: Annotated[Path, Option("--out", help="The data set to write.")],
    max_frame_count: Annotated[
        int, Option("--frames", min=1, help="Frames to keep of each fire-free video.")
    ] = 12,
    engine: scan_options.EngineOption = None,
    model: scan_options.ModelOption = None,
) -> None:
    """Export every track of videos, and the fire-free frames that most resemble fire."""
    from firewatchd.datasets.clip_dataset import LabeledClip
    from firewatchd.evaluation import mining
    from firewatchd.evaluation.parallel import parallel_map

    scanner = scan_options.create_scanner(engine, model=model)
    clips = list(mining.list_clips(paths))
    mining.create_dataset_directory(output_directory)

    def mine_clip(clip: LabeledClip) -> tuple[int, int]:
        track_count = mining.export_tracks(scanner, clip.path, output_directory)
        if clip.is_positive:
            return 0, track_count
        arguments = scanner, clip.path, output_directory, max_frame_count
        return mining.mine_hard_negatives(*arguments), track_count

    counts = list(parallel_map(mine_clip, clips))
    frame_count, track_count = (sum(each[index] for each in counts) for index in (0, 1))
    print(f"{output_directory}: {frame_count} frames, {track_count} tracks")
