import numpy as np
import pytest

from firewatchd.datasets.clip_dataset import read_clip_dataset
from firewatchd.datasets.synthetic.clip_files import (
    read_frames,
    write_clip_table,
    write_generated_clip,
)
from firewatchd.datasets.synthetic.compositor import Emission, Pose, paste_sprite
from firewatchd.datasets.synthetic.generator import SUBJECTS, GeneratedClip
from firewatchd.datasets.synthetic.h264 import compress_frames
from firewatchd.datasets.synthetic.procedural import create_steady_lamp
from firewatchd.datasets.synthetic.sprites import has_flickering_matte
from firewatchd.datasets.synthetic.variants import saturate_warm_regions
from firewatchd.evaluation.clip_scores import read_fire_box
from tests.support.patch_library import create_patch_library

LIBRARY = create_patch_library()
BACKGROUND = np.full((1, 120, 160, 3), 40, np.uint8)
CENTER_XY = np.array([80.0, 60.0])


def render_frames(name, seed, light="color"):
    rng = np.random.default_rng(seed)
    clip = GeneratedClip(SUBJECTS[name], LIBRARY, BACKGROUND, 24, CENTER_XY, light, rng)
    return np.array([clip.render_frame(t)[0] for t in (0, 0.2, 3600)])


@pytest.mark.parametrize("name", SUBJECTS)
def test_seed_determines_the_clip(name):
    assert np.array_equal(render_frames(name, 1), render_frames(name, 1))
    assert not np.array_equal(render_frames(name, 1), render_frames(name, 2))


def test_infrared_flame_is_monochrome_and_saturated():
    frames = render_frames("flame", 0, "infrared")
    assert np.ptp(frames, axis=-1).max() == 0 and frames.max() == 255


def test_light_source_illuminates_its_surroundings():
    def measure_surroundings(emission):
        frame, lamp = BACKGROUND[0].copy(), create_steady_lamp(np.random.default_rng(0))
        paste_sprite(frame, lamp, 0, Pose(CENTER_XY, 24, 0), emission)
        return frame[60, 105:110].mean()

    assert measure_surroundings(Emission()) == 40
    assert measure_surroundings(Emission(illumination=20)) > 45


def test_static_patch_is_no_source_of_flames():
    frames = LIBRARY["flame"][0].frames
    assert has_flickering_matte(frames) and not has_flickering_matte(frames[:1])


def test_compression_keeps_every_frame_and_is_lossy():
    frames = LIBRARY["flame"][0].frames
    errors = abs(np.array(compress_frames(list(frames), 30, 10), float) - frames)
    assert 0.5 < errors.mean() < 10


def test_saturation_whitens_warm_regions_and_darkens_the_rest():
    image = np.full((40, 200, 3), (200, 120, 60), np.uint8)
    image[:, :40] = 30, 140, 250
    saturated = saturate_warm_regions(image)
    assert saturated[:, :30].min() == 255 and saturated[:, 100:].max() < 100


def test_written_clips_form_a_data_set_whose_box_holds_the_fire(tmp_path):
    rows = [
        write_generated_clip(
            tmp_path / f"{name}.mp4", name, LIBRARY, BACKGROUND, 3, np.random.default_rng(0)
        )
        for name in ("flame", "snow")
    ]
    write_clip_table(tmp_path, rows)
    fire, nuisance = read_clip_dataset(tmp_path)
    assert (fire.label, nuisance.label, nuisance.columns["nuisance"]) == ("flame", "none", "snow")
    frames = read_frames(fire.path)
    y, x = np.unravel_index(frames[-1, ..., 2].argmax(), (120, 160))
    x1, y1, x2, y2 = read_fire_box(fire) * (160, 120, 160, 120)
    assert len(frames) == 15 and x1 <= x <= x2 and y1 <= y <= y2
