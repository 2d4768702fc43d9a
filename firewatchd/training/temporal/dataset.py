"""Builds the temporal verifier's examples from labeled clips, in steps that are cached on disk."""

import hashlib
import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path

import numpy as np

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.detections import FLAME
from firewatchd.core.errors import UsageError
from firewatchd.core.frame import Frame, Pixels
from firewatchd.core.results import HAZARDS, EngineName
from firewatchd.datasets.clip_dataset import LabeledClip
from firewatchd.datasets.synthetic.clip_files import read_frames, write_generated_clip
from firewatchd.datasets.synthetic.generator import SUBJECTS, PatchLibrary
from firewatchd.datasets.synthetic.patches import Patch
from firewatchd.datasets.synthetic.variants import convert_to_gray, saturate_warm_regions
from firewatchd.evaluation.mining import get_unique_stem
from firewatchd.evaluation.parallel import parallel_map
from firewatchd.evaluation.scanner import Scanner
from firewatchd.evaluation.track_mining import MinedTrack, mine_tracks
from firewatchd.inference.bundled_models import compute_bundled_digests
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.inference.output_cache import CachingBackend
from firewatchd.training.temporal.examples import (
    Example,
    create_generated_examples,
    create_mined_examples,
)
from firewatchd.training.temporal.generated_tracks import (
    LabeledTrack,
    choose_subject,
    generate_track,
)
from firewatchd.training.temporal.labeling import label_track
from firewatchd.training.temporal.patch_library import (
    extract_patches,
    get_scene,
    group_patches,
    is_fixed_camera,
)

log = logging.getLogger(__name__)

Variant = Callable[[Pixels], Pixels]
VARIANTS = (convert_to_gray, saturate_warm_regions)
ENGINE_FILES = ("semafire.onnx", "verifier.onnx", "asvm.npz")
CONFIRMER_FILE = "confirmer.onnx"
REQUIRED_KINDS = {each.source for each in SUBJECTS.values() if isinstance(each.source, str)}


@dataclass(frozen=True, slots=True)
class DatasetConfig:
    seed: int = 0
    fold_count: int = 4
    chunk_count: int = 2
    """For each fold. A chunk is the unit of caching."""
    flame_tracks_per_chunk: int = 1800
    smoke_tracks_per_chunk: int = 100
    clips_per_chunk: int = 30
    """Whole generated clips, which the engines scan, so that the decision sees their scores."""
    positive_seconds: float = 7.0
    """Mined of each real fire after its onset."""
    negative_seconds: float = 16.0
    variant_ratio: float = 0.55
    """The fraction of those times that is mined again in gray, and with A-SVM."""
    max_tracks_per_scan: int = 8
    max_decided_tracks_per_scan: int = 3
    """The most confident of those get a semantic score, and are examples for the decision too."""

    def get_seconds(self, clip: LabeledClip) -> float:
        return self.positive_seconds if clip.is_positive else self.negative_seconds


class TrackDataset:
    """Each scene, and all that is generated from it, belongs to one fold.

    A step's directory is named after the digests of the models that it depends on.
    """

    def __init__(
        self,
        clips: Sequence[LabeledClip],
        background_clips: Sequence[LabeledClip],
        directory: Path,
        config: DatasetConfig,
    ) -> None:
        """`background_clips` are fire-free. They are mined once, and nothing is cut from them."""
        self._clips, self._background_clips, self._config = clips, background_clips, config
        self._models = ModelRegistry(backends=[CachingBackend(directory / "outputs")])
        self.engine_digests = compute_bundled_digests(ENGINE_FILES)
        self.confirmer_digests = compute_bundled_digests([CONFIRMER_FILE])
        engine_key = hashlib.sha256(repr(self.engine_digests).encode()).hexdigest()[:16]
        self._directory = directory / f"engines-{engine_key}"
        self._examples_name = f"confirmer-{self.confirmer_digests[CONFIRMER_FILE]}"
        self._folds: dict[str, int] = {}
        for each in background_clips, clips:
            scenes = sorted({(clip.label, get_scene(clip)) for clip in each})
            self._folds |= {name: i % config.fold_count for i, (_, name) in enumerate(scenes)}
        self._get_library = cache(self._build_library)

    def list_examples(self) -> list[Example]:
        def load_clip(clip: LabeledClip) -> list[Example]:
            name = f"{self._examples_name}/{get_unique_stem(clip.path)}"
            return self._load(name, partial(self._mine_real_clip, clip))

        def load_fold(fold: int) -> list[Example]:
            examples = []
            for chunk in range(self._config.chunk_count):
                describe = partial(self._describe_generated_tracks, fold, chunk)
                examples += self._load(f"generated/examples-{fold}-{chunk}", describe)
                mine = partial(self._mine_generated_clips, fold, chunk)
                examples += self._load(f"{self._examples_name}/generated-{fold}-{chunk}", mine)
            return examples

        real = list(parallel_map(load_clip, self._clips))
        generated = list(parallel_map(load_fold, range(self._config.fold_count)))
        background = list(parallel_map(load_clip, self._background_clips))
        return list(chain(*real, *generated, *background))

    def get_generated_tracks(self, fold: int, chunk: int) -> list[LabeledTrack]:
        def generate_tracks(rng: np.random.Generator) -> Iterator[LabeledTrack]:
            counts = self._config.flame_tracks_per_chunk, self._config.smoke_tracks_per_chunk
            for hazard, count in zip(HAZARDS, counts, strict=True):
                for _ in range(count):
                    yield generate_track(self._get_library(fold), hazard, rng)

        return self._load(f"generated/tracks-{fold}-{chunk}", generate_tracks)

    def _load[T](self, name: str, compute: Callable[[np.random.Generator], Iterator[T]]) -> list[T]:
        """Returns the items of the step `name`, from the cache or from `compute`."""
        path = self._directory / f"{name}.pickle"
        if not path.exists():
            seed = [self._config.seed, *name.removeprefix(self._examples_name).encode()]
            items = list(compute(np.random.default_rng(seed)))
            write_file_atomically(path, pickle.dumps(items))
            log.info("%s: %d", name, len(items))
        return pickle.loads(path.read_bytes())

    def _mine(
        self, clip: LabeledClip, engine: EngineName, seconds: float, variant: Variant | None = None
    ) -> list[MinedTrack]:
        def transform_frame(frame: Frame) -> Frame:
            return Frame.from_bgr(variant(frame.to_bgr()), frame.t) if variant else frame

        hazards = (HAZARDS[FLAME],) if engine == "asvm" else HAZARDS
        settings = DetectionSettings(engine=engine, hazards=hazards)
        scanner, end_t = Scanner(self._models, settings), clip.onset_seconds + seconds
        variant_name = variant.__name__ if variant else "color"
        name = f"tracks/{get_unique_stem(clip.path)}-{engine}-{variant_name}"
        crop_format = self._models.get_confirmer().crop_format
        return self._load(
            name, lambda _: mine_tracks(scanner, clip.path, end_t, transform_frame, crop_format)
        )

    def _mine_real_clip(self, clip: LabeledClip, rng: np.random.Generator) -> Iterator[Example]:
        reference = self._mine(clip, "detector", self._config.get_seconds(clip))
        scans: list[tuple[EngineName, list[MinedTrack]]] = [("detector", reference)]
        if clip not in self._background_clips:
            seconds = self._config.variant_ratio * self._config.get_seconds(clip)
            scans.append(("asvm", self._mine(clip, "asvm", seconds)))
            scans += [("detector", self._mine(clip, "detector", seconds, v)) for v in VARIANTS]
        for engine, tracks in scans:
            labeled = [(track, label_track(track, clip, reference)) for track in tracks]
            fold = self._folds[get_scene(clip)]
            yield from self._describe_tracks(labeled, engine, fold, get_scene(clip), rng)

    def _describe_tracks(
        self,
        labeled: Sequence[tuple[MinedTrack, bool | None]],
        engine: EngineName,
        fold: int,
        origin: str,
        rng: np.random.Generator,
    ) -> Iterator[Example]:
        """Yields the examples of one scan's tracks, without those whose label is None."""
        config, confirmer = self._config, self._models.get_confirmer()
        known = [pair for pair in labeled if pair[1] is not None and pair[0].semantic_crops]
        # Long tracks lead, and among them the confident ones.
        known.sort(
            key=lambda pair: (
                -(pair[0].sequence.confidences + 0.3)[pair[0].sequence.is_matched].sum()
            )
        )
        for index, (track, label) in enumerate(known[: config.max_tracks_per_scan]):
            is_decided = index < config.max_decided_tracks_per_scan
            scored_by = confirmer if is_decided else None
            yield from create_mined_examples(
                track, bool(label), engine, scored_by, fold, origin, rng
            )

    def _build_library(self, fold: int) -> PatchLibrary:
        def extract(clip: LabeledClip, rng: np.random.Generator) -> Iterator[Patch]:
            tracks = self._mine(clip, "detector", self._config.get_seconds(clip))
            return extract_patches(
                clip, tracks, clip.onset_seconds + self._config.get_seconds(clip), rng
            )

        library = group_patches(
            patch
            for clip in self._list_clips(fold)
            for patch in self._load(f"patches/{get_unique_stem(clip.path)}", partial(extract, clip))
        )
        if missing := sorted({"background", *REQUIRED_KINDS} - library.keys()):
            raise UsageError(
                f"fold {fold} of {self._config.fold_count} lacks footage: {', '.join(missing)}. "
                "Add clips of 4 s or more from further scenes, with flame, smoke and neither."
            )
        return library

    def _list_clips(self, fold: int) -> list[LabeledClip]:
        return [clip for clip in self._clips if self._folds[get_scene(clip)] == fold]

    def _describe_generated_tracks(
        self, fold: int, chunk: int, rng: np.random.Generator
    ) -> Iterator[Example]:
        for track in self.get_generated_tracks(fold, chunk):
            yield from create_generated_examples(track, fold, rng)

    def _mine_generated_clips(
        self, fold: int, chunk: int, rng: np.random.Generator
    ) -> Iterator[Example]:
        library, seconds = self._get_library(fold), 6.4
        scenes = [c for c in self._list_clips(fold) if not c.is_positive and is_fixed_camera(c)]
        (self._directory / "clips").mkdir(exist_ok=True)
        (examples_rng,) = rng.spawn(1)  # The clips must not depend on the confirmer.
        for index in range(self._config.clips_per_chunk):
            name = choose_subject("smoke" if index % 6 == 5 else "flame", rng)
            path = self._directory / "clips" / f"{fold}-{chunk}-{index}-{name}.mp4"
            background = read_frames(scenes[rng.integers(len(scenes))].path, seconds, max_size=384)
            row = write_generated_clip(path, name, library, background, seconds, rng)
            clip = LabeledClip(path, row["label"], float(row.get("onset_s", 0)), row)
            engine: EngineName = "asvm" if index % 4 == 0 else "detector"
            tracks = self._mine(clip, engine, seconds)
            labeled = [(track, label_track(track, clip, ())) for track in tracks]
            yield from self._describe_tracks(labeled, engine, fold, name, examples_rng)
