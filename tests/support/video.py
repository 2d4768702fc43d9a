"""Small real videos. Each frame shows its own number, so a test can tell which one it got."""

import re
import subprocess
from fractions import Fraction

import av
import numpy as np

FRAME_RATE = 10
BIT_COUNT = 12
ENCODERS = {"h264": "libx264", "hevc": "libx265", "mjpeg": "mjpeg"}


def create_numbered_image(number, size_wh=(320, 180)):
    """Returns a BGR image: `number` as a row of bits, above a color ramp that moves with it."""
    width, height = size_wh
    bgr = np.empty((height, width, 3), np.uint8)
    bgr[:] = ((np.arange(width) + 3 * number) % 200)[:, None] * (1.0, 0.5, 0.25)
    bgr[: height // 4] = (255 * (number >> (np.arange(width) * BIT_COUNT // width) & 1))[:, None]
    return bgr


def read_frame_number(frame):
    """Returns the number that a Frame shows."""
    height, width = frame.y.shape
    bits = frame.y[height // 8, (2 * np.arange(BIT_COUNT) + 1) * width // (2 * BIT_COUNT)] > 128
    return int(bits @ (1 << np.arange(BIT_COUNT)))


def write_video(
    path, seconds=8, codec="h264", gop_seconds=2, b_frames=0, size_wh=(320, 180), first=0, params=""
):
    """Writes frames numbered from `first`. `params` is appended to the encoder's parameters."""
    numbers = range(first, first + round(seconds * FRAME_RATE))
    images = (create_numbered_image(number, size_wh) for number in numbers)
    return encode_images(path, images, codec, gop_seconds, b_frames, params)


def encode_images(path, images, codec="h264", gop_seconds=2, b_frames=0, params=""):
    """Writes BGR images at FRAME_RATE. The suffix of `path` selects the container."""
    gop = round(gop_seconds * FRAME_RATE)
    shared = f"keyint={gop}:min-keyint={gop}:scenecut=0:bframes={b_frames}:b-adapt=0{params}"
    options = {
        "h264": {"preset": "superfast", "x264-params": shared},
        "hevc": {
            "preset": "ultrafast",
            "x265-params": shared + ":log-level=none:pools=none:frame-threads=1",
        },
        "mjpeg": {"huffman": "default", "force_duplicated_matrix": "1"},
    }[codec]
    with av.open(str(path), "w") as container:
        stream = container.add_stream(ENCODERS[codec], FRAME_RATE, options=options)
        context = stream.codec_context
        context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        context.thread_count = 1  # RTP cannot carry the slices of threaded MJPEG.
        for index, image in enumerate(images):
            if index == 0:
                context.height, context.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_field_coded_video(path, frame_count, gop_frames=12):
    """Writes numbered 192x64 frames at 25 fps as H.264 field pictures in MPEG-TS, like AVCHD.

    No free encoder produces field pictures, so this writes the bitstream, with PCM macroblocks.
    """

    def encode_golomb(*values):
        return "".join(f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1) for value in values)

    def create_nal(header, bits):
        bits += "1" + "0" * (-(len(bits) + 1) % 8)
        payload = int(bits, 2).to_bytes(len(bits) // 8)
        return b"\0\0\0\1" + bytes([header]) + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", payload)

    def encode_field(luma, frame_index, is_bottom):
        is_intra = frame_index == 0
        is_idr = is_intra and not is_bottom
        bits = encode_golomb(0, 7 if is_intra else 5, 0) + f"{frame_index:04b}1{is_bottom:d}"
        bits += "1" * is_idr + f"{2 * frame_index + is_bottom:08b}" + "00" * (not is_intra)
        bits += ("00" if is_idr else "0") + "1"
        for block in luma.reshape(2, 16, 12, 16).swapaxes(1, 2).reshape(-1, 256):
            bits += encode_golomb(25) if is_intra else encode_golomb(0, 30)
            bits += "0" * (-len(bits) % 8) + "".join(f"{value:08b}" for value in block)
            bits += "10000000" * 128
        return create_nal(0x65 if is_idr else 0x61, bits)

    sps = f"{77:08b}{0:08b}{30:08b}" + encode_golomb(0, 0, 0, 4, 2) + "0" + encode_golomb(11, 1)
    parameter_sets = create_nal(0x67, sps + "00100") + create_nal(0x68, "1100111000111000")
    with av.open(str(path), "w", format="mpegts") as container:
        stream = container.add_mux_stream("h264", 25, width=192, height=64)
        for number in range(frame_count):
            luma, index = create_numbered_image(number, (192, 64))[..., 0], number % gop_frames
            fields = encode_field(luma[0::2], index, False) + encode_field(luma[1::2], index, True)
            packet = av.Packet(fields if index else parameter_sets + fields)
            packet.stream, packet.time_base = stream, Fraction(1, 25)
            packet.pts = packet.dts = number
            container.mux(packet)
    return path


def run_ffmpeg(*arguments):
    """Runs the ffmpeg command. Returns its last argument, the file that it wrote."""
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, arguments)], check=True)
    return arguments[-1]
