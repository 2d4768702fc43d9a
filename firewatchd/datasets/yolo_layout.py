"""Where a YOLO data set keeps its images: the Ultralytics, Roboflow and single-split layouts."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from firewatchd.config.yaml_document import read_yaml_document
from firewatchd.core.bounded_file import read_bounded_file
from firewatchd.core.errors import UsageError
from firewatchd.datasets.image_file import IMAGE_SUFFIXES

MAX_IMAGE_LIST_BYTES = 100_000_000
_YAML_NAMES = ("data.yaml", "data.yml", "dataset.yaml")
_SPLIT_BY_NAME = {
    "train": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}


def find_dataset_yaml(path: Path) -> Path | None:
    """Returns the `data.yaml` that `path` is, holds, or is a split directory of."""
    if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
        return path if "names" in _read_mapping(path) else None
    directories = [path]
    if path.name.lower() in _SPLIT_BY_NAME:
        parent = path.absolute().parent
        directories.append(parent.parent if parent.name == "images" else parent)
    candidates = (directory / name for directory in directories for name in _YAML_NAMES)
    return next(filter(Path.is_file, candidates), None)


def get_label_path(image_path: Path) -> Path:
    """Swaps the last `images` directory for `labels`, unless the label is beside the image."""
    adjacent_path = image_path.with_suffix(".txt")
    parts = adjacent_path.parts
    if "images" not in parts:
        return adjacent_path
    index = len(parts) - 1 - parts[::-1].index("images")
    label_path = Path(*parts[:index], "labels", *parts[index + 1 :])
    return adjacent_path if not label_path.exists() and adjacent_path.exists() else label_path


@dataclass(frozen=True, slots=True)
class YoloLayout:
    path: Path
    """As the user gave it."""
    yaml_path: Path
    class_names: dict[int, str]
    settings: dict[str, Any]

    @classmethod
    def from_path(cls, path: Path) -> YoloLayout:
        yaml_path = path if path.is_file() else find_dataset_yaml(path)
        if not yaml_path:
            raise UsageError(
                f"{path / 'data.yaml'}: No such file. "
                "A YOLO data set holds images/, labels/ and data.yaml."
            )
        settings = _read_mapping(yaml_path)
        return cls(path, yaml_path, _parse_class_names(settings, yaml_path), settings)

    def list_images(self, split: str | None, default_split: str) -> tuple[str | None, list[Path]]:
        """Returns the name of the split that was chosen, if there are splits, and its images."""
        split_name, sources = self._choose_split(split, default_split)
        image_paths = sorted({path for source in sources for path in _list_source(source)})
        if not image_paths:
            raise UsageError(f"{sources[0]}: no images here")
        return split_name, image_paths

    def _choose_split(self, split: str | None, default_split: str) -> tuple[str | None, list[Path]]:
        if self.path.is_dir() and self.yaml_path.parent != self.path:
            return _SPLIT_BY_NAME[self.path.name.lower()], [self.path]
        sources_by_split = self._find_declared_splits() or self._find_split_directories()
        if not sources_by_split and not split:
            return None, [self.yaml_path.parent / "images"]
        if len(sources_by_split) == 1 and not split:
            return next(iter(sources_by_split.items()))
        name = split or default_split
        name = _SPLIT_BY_NAME.get(name.lower(), name)
        if name not in sources_by_split:
            available = ", ".join(sources_by_split) or "none"
            raise UsageError(
                f'{self.yaml_path}: found no images of a split "{name}". '
                f"The splits that have images: {available}"
            )
        return name, sources_by_split[name]

    def _find_declared_splits(self) -> dict[str, list[Path]]:
        sources_by_split = {}
        for key, value in self.settings.items():
            if key.lower() in _SPLIT_BY_NAME and value:
                entries = value if isinstance(value, list) else [value]
                sources = [self._resolve_source(str(entry)) for entry in entries]
                if any(sources) and not all(sources):
                    missing_entry = entries[sources.index(None)]
                    raise UsageError(f"{self.yaml_path}: {key}: {missing_entry} does not exist")
                if existing_sources := [source for source in sources if source]:
                    sources_by_split[_SPLIT_BY_NAME[key.lower()]] = existing_sources
        return sources_by_split

    def _resolve_source(self, entry: str) -> Path | None:
        """Also finds Roboflow's `../train/images`, and the absolute paths of another machine."""
        directory = self.yaml_path.parent
        relative_path = Path(PureWindowsPath(entry).as_posix())
        root = directory / str(self.settings.get("path") or ".")
        tails = [Path(*relative_path.parts[start:]) for start in range(len(relative_path.parts))]
        inside_paths = [
            directory / tail
            for tail in tails
            if ".." not in tail.parts and not tail.is_absolute() and tail != Path("images")
        ]
        # A path that leaves the directory comes after those inside it: `..` is mostly spurious.
        candidates = [root / relative_path, *inside_paths]
        if ".." in relative_path.parts:
            candidates = [*inside_paths, root / relative_path]
            if (directory / "images").is_dir():
                candidates = inside_paths
        return next(filter(Path.exists, candidates), None)

    def _find_split_directories(self) -> dict[str, list[Path]]:
        directory = self.yaml_path.parent
        return {
            split: [source]
            for name, split in _SPLIT_BY_NAME.items()
            for source in (directory / "images" / name, directory / name / "images")
            if source.is_dir()
        }


def _read_mapping(yaml_path: Path) -> dict[str, Any]:
    data = read_yaml_document(yaml_path).data
    return {key.lower(): value for key, value in data.items()} if isinstance(data, dict) else {}


def _parse_class_names(settings: dict[str, Any], yaml_path: Path) -> dict[int, str]:
    match settings.get("names"):
        case list(names):
            return dict(enumerate(map(str, names)))
        case dict(names) if all(key.isdecimal() for key in names):
            return {int(class_id): str(name) for class_id, name in names.items()}
    raise UsageError(f"{yaml_path}: expected a line such as names: [flame, smoke]")


def _list_source(source: Path) -> Iterator[Path]:
    """Yields the images below a directory, or those that a text file lists."""
    if source.is_file():
        lines = read_bounded_file(source, MAX_IMAGE_LIST_BYTES).decode("utf-8-sig", "replace")
        yield from (source.parent / line.strip() for line in lines.splitlines() if line.strip())
        return
    for path in source.rglob("*"):
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith("."):
            yield path
