import numpy as np
import pytest
from PIL import Image

from firewatchd.core.errors import UserError
from firewatchd.datasets.image_file import read_image
from firewatchd.datasets.media_files import is_image_file

EXIF_ORIENTATION = 0x0112


def test_exif_orientation_makes_the_image_upright(tmp_path):
    image = Image.new("RGB", (32, 16))
    image.paste((255, 0, 0), (0, 0, 16, 16))
    exif = image.getexif()
    exif[EXIF_ORIENTATION] = 6
    image.save(tmp_path / "a.jpg", exif=exif)
    bgr = read_image(tmp_path / "a.jpg")
    assert bgr.shape == (32, 16, 3) and bgr[4, 8].tolist() == pytest.approx([0, 0, 255], abs=4)


def test_sixteen_bit_gray_is_scaled(tmp_path):
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png")[0, 0].tolist() == [128] * 3


def test_several_frames_make_a_video_whatever_the_suffix(tmp_path):
    frames = [Image.new("RGB", (32, 32), (40 * index, 0, 0)) for index in range(6)]
    frames[0].save(tmp_path / "animation.png", save_all=True, append_images=frames[1:])
    frames[0].save(tmp_path / "still.mp4", "JPEG")
    for name in ("stream.mjpg", "stream.bin"):
        (tmp_path / name).write_bytes((tmp_path / "still.mp4").read_bytes() * 6)
    assert [path.name for path in tmp_path.iterdir() if is_image_file(path)] == ["still.mp4"]


@pytest.mark.parametrize("header", [b"", b"\xff\xd8\xff\xe0"])
def test_huge_file_is_refused_unread(tmp_path, header):
    with (path := tmp_path / "a.jpg").open("wb") as file:
        file.write(header)
        file.truncate(5 << 30)
    assert is_image_file(path)
    with pytest.raises(UserError, match="limited to 256 MB"):
        read_image(path)
