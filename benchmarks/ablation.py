"""Measures what each stage contributes: the pipeline on labelled clips, with one stage off.

python -m benchmarks.ablation CLIPS [MORE_CLIPS...] [--only TEXT]
"""

import argparse
import hashlib
from dataclasses import replace
from pathlib import Path

from benchmarks.markdown import print_row, print_table
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.datasets.clip_dataset import read_clip_dataset
from firewatchd.evaluation.clip_scores import ClipScores
from firewatchd.evaluation.scanner import Scanner
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.inference.onnx_backend import OnnxBackend
from firewatchd.pipeline.parameters import DEFAULT_PARAMETERS

PAPER_ACCEPTED_SCORE = 0.6
"""The RGB-NIR paper sends only detections under this raw score to the crop classifier."""


class CachingSession:
    """The variants see mostly the same images, so each batch runs through a network once."""

    def __init__(self, session):
        self.info, self._session, self._outputs = session.info, session, {}

    def run_batch(self, batch):
        key = batch.shape, hashlib.sha1(batch.tobytes()).digest()
        if key not in self._outputs:
            self._outputs[key] = self._session.run_batch(batch)
        return self._outputs[key]


class CachingBackend(OnnxBackend):
    def open_session(self, path):
        return CachingSession(super().open_session(path))


def change_parameters(section, **changes):
    changed_section = replace(getattr(DEFAULT_PARAMETERS, section), **changes)
    return {"parameters": replace(DEFAULT_PARAMETERS, **{section: changed_section})}


def change_settings(**changes):
    return {"settings": DetectionSettings(**changes)}


def list_variants(models):
    """Returns the `Scanner` arguments of each variant, by name."""
    threshold = float(models.get_detector().thresholds[0])
    accepted_confidence = 0.5 + (PAPER_ACCEPTED_SCORE - threshold) / (1 - threshold) / 2
    infrared_neutral = replace(models.get_verifier().calibration, infrared_flame_logit=0.0)
    return {
        "defaults": {},
        "no prefilter ROIs": change_parameters("cnn", roi_count=0),
        "no tiles": change_parameters("cnn", uses_tiles=False),
        "no skipping of usual changes": change_parameters(
            "cnn", routine_roi_count=6, full_frame_interval_seconds=0, tile_interval_seconds=0
        ),
        "`verify: false`": change_settings(verify=False),
        "crop classifier only under 0.6": change_parameters(
            "cnn", max_verified_confidence=accepted_confidence
        ),
        "no infrared logit offset": change_parameters("cnn", calibration=infrared_neutral),
        "no saturated-blob proposals": change_parameters("proposals", saturated_blobs=False),
        "no smoke proposals": change_parameters("proposals", smoke_regions=False),
        "no confirmer": change_parameters("confirmation", use_confirmer=False),
        "no lookback": change_parameters("sampling", lookback_seconds=0),
        "`sensitivity: low`": change_settings(sensitivity="low"),
        "`sensitivity: high`": change_settings(sensitivity="high"),
        "`hazards: [smoke]`": change_settings(hazards=("smoke",)),
    }


def format_scores(scanner, directory):
    summary = ClipScores(scanner, read_clip_dataset(directory)).compute_summary()
    text = f"{summary['caught']}/{summary['fires']}, {summary['flame delay, median']} s"
    return text + (f", {summary['false alarms']} false" if summary["quiet clips"] else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, help="each with a clips.csv")
    parser.add_argument("--only", default="", help="run the variants whose name has this text")
    arguments, models = parser.parse_args(), ModelRegistry(backends=[CachingBackend("cpu")])
    directories = arguments.directories
    print_table(["Variant", *(f"{each.name}: detected, median delay" for each in directories)])
    for name, changes in list_variants(models).items():
        if arguments.only in name:
            scanner = Scanner(models, **changes)
            print_row([name, *(format_scores(scanner, each) for each in directories)])


if __name__ == "__main__":
    main()
