import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firewatchd.core.frame import Frame

COLOURS = [(20, 120, 250), (200, 40, 40), (128, 128, 128), (30, 200, 60)]


@pytest.mark.parametrize("bt709", [False, True])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("colour", COLOURS)
def test_colours_come_back_as_ffmpeg_encoded_them(colour, full_range, bt709):
    picture = av.VideoFrame.from_ndarray(np.full((64, 64, 3), colour, np.uint8), "bgr24").reformat(
        format="yuv444p",
        dst_colorspace="ITU709" if bt709 else "ITU601",
        dst_color_range="JPEG" if full_range else "MPEG",
    )
    frame = Frame(0, *picture.to_ndarray(), full_range, bt709)
    assert np.abs(frame.to_bgr()[32, 32].astype(int) - colour).max() <= 3


@given(st.data(), st.integers(2, 90), st.integers(2, 90))
def test_any_region_of_a_subsampled_frame_scales_to_any_size(data, width, height):
    chroma = np.full(((height + 1) // 2, (width + 1) // 2), 128, np.uint8)
    frame = Frame(0, np.full((height, width), 90, np.uint8), chroma, chroma, full_range=True)
    x1, y1 = data.draw(st.integers(0, width - 1)), data.draw(st.integers(0, height - 1))
    x2, y2 = data.draw(st.integers(x1 + 1, width)), data.draw(st.integers(y1 + 1, height))
    bgr = frame.to_bgr((x1, y1, x2, y2), (13, 7))
    assert bgr.shape == (7, 13, 3) and (bgr == 90).all()
