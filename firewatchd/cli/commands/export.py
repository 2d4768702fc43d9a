from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from firewatchd.cli.extras import require_extra
from firewatchd.core.errors import UsageError


def command(
    weights: Annotated[str, Argument(help="A run directory, a weights file, or a bundled model.")],
    onnx: Annotated[Path, Argument(help="The file to write.")],
    calibration: Annotated[
        str | None,
        Option(metavar="JSON", help="For a verifier: how its scores combine with the detector's."),
    ] = None,
) -> None:
    """Write trained weights as ONNX, and check the file against PyTorch."""
    from pydantic import TypeAdapter, ValidationError

    from firewatchd.vision.score_fusion import ScoreCalibration

    parsed_calibration = None
    try:
        if calibration:
            parsed_calibration = TypeAdapter(ScoreCalibration).validate_json(
                calibration, extra="forbid"
            )
    except ValidationError as error:
        problem = error.errors()[0]
        location = " ".join(map(str, ("--calibration", *problem["loc"])))
        raise UsageError(f"{location}: {problem['msg']}") from None
    with require_extra("train"):
        from firewatchd.training.export import export_onnx
        from firewatchd.training.weights import load_weights

        difference = export_onnx(*load_weights(weights), onnx, parsed_calibration)
    print(f"{onnx}: scores match PyTorch within {difference:.4f}")
