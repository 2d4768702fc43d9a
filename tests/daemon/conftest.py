import pytest

from tests.support.fake_pipeline import BROKEN, BUSY, FIRE, SLOW
from tests.support.video import write_video


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """A 20 s video for each behavior of `FakePipeline`."""
    directory = tmp_path_factory.mktemp("videos")
    first_numbers = {"idle": 0, "fire": FIRE, "busy": BUSY, "broken": BROKEN, "slow": SLOW}
    return {
        name: write_video(directory / f"{name}.mp4", 20, gop_seconds=0.5, first=number)
        for name, number in first_numbers.items()
    }
