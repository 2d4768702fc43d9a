import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from firewatchd.cli.extras import require_extra

if TYPE_CHECKING:
    from firewatchd.core.frame import Pixels
    from firewatchd.training.enhance.enhancer import AnswerQuestion


def command(
    directory: Annotated[Path, Argument(help="A YOLO data set, or any directory of images.")],
    output_directory: Annotated[
        Path, Option("--out", help="The enhanced copy. The same command again resumes it.")
    ],
    model: Annotated[
        str, Option(help="A LLaVA-style model: a Hugging Face repository or a directory.")
    ] = "HuggingFaceTB/SmolVLM-256M-Instruct",
    statistics: Annotated[
        bool, Option("--statistics", help="Select filters by image statistics, without a model.")
    ] = False,
) -> None:
    """Brighten, sharpen or denoise each image, based on a vision-language model's description."""
    from firewatchd.training.enhance.enhancer import DatasetEnhancer

    @cache  # The model is not loaded if every description is cached.
    def load_describer() -> AnswerQuestion:
        with require_extra("enhance"):
            from firewatchd.training.enhance.describer import Describer

        return Describer(model)

    def answer_question(bgr: Pixels, question: str) -> str:
        return load_describer()(bgr, question)

    describer = None if statistics else answer_question
    has_failed = False
    for result in DatasetEnhancer(directory, output_directory, model, describer).enhance_images():
        if result.error:
            has_failed = True
            print(result.error, file=sys.stderr)
        else:
            print(f"{result.name}: {', '.join(result.filters) or 'unchanged'}", flush=True)
    if has_failed:
        raise Exit(1)
