"""A real RTSP server on free loopback ports, and publishers that loop video files into it.

with MediaMtx(tmp_path) as server:
    publisher = server.publish_file("dock", quiet_path)  # Cameras read publisher.url.
    publisher.play_file(fire_path)
"""

import io
import json
import subprocess
import threading
import time
import uuid
from contextlib import suppress

import av

from firewatchd.capture.video_stream import TIME_BASE
from tests.support.ports import find_free_port, is_listening, wait_until


class MediaMtx:
    """`login`: the (user, password) that readers need. `tls`: (certificate, key) files."""

    def __init__(self, directory, login=None, tls=None, udp=False):
        self.directory = directory / f"mediamtx-{uuid.uuid4().hex[:6]}"
        self.directory.mkdir(parents=True)
        self.port, self.tls_port = find_free_port(), find_free_port()
        self.process = None
        self._publishers = []
        reader = {"user": login[0], "pass": login[1]} if login else {"user": "any"}
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp", "udp"] if udp else ["tcp"],
            "readTimeout": "10m",
            "writeQueueSize": 2048,
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                reader | {"permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        if udp:
            rtp = find_free_port() & ~1
            settings |= {"rtpAddress": f"127.0.0.1:{rtp}", "rtcpAddress": f"127.0.0.1:{rtp + 1}"}
        if tls:
            settings |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{self.tls_port}"}
            settings |= {"rtspServerCert": str(tls[0]), "rtspServerKey": str(tls[1])}
        (self.directory / "mediamtx.yml").write_text(json.dumps(settings))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        for publisher in self._publishers:
            publisher.stop()

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def get_url(self, path):
        return f"rtsp://127.0.0.1:{self.port}/{path}"

    def start(self):
        with (self.directory / "log").open("a") as log:
            command = ["mediamtx", "mediamtx.yml"]
            self.process = subprocess.Popen(command, cwd=self.directory, stdout=log, stderr=log)
        wait_until(lambda: is_listening(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def publish_file(self, path, file):
        """Returns an RtspPublisher that is already sending."""
        self._publishers = [publisher for publisher in self._publishers if publisher.is_alive()]
        self._publishers.append(publisher := RtspPublisher(self.get_url(path), file))
        wait_until(lambda: publisher.sent_packet_count)
        return publisher


class Recording:
    """A file's video packets. H.264 and H.265 get their parameter sets at each keyframe."""

    def __init__(self, file):
        self.container = av.open(str(file))
        self.stream = self.container.streams.video[0]
        self.period = 1 / float(self.stream.guessed_rate)
        if self.stream.codec_context.name != "mjpeg":
            with self.container, av.open(content := io.BytesIO(), "w", format="mpegts") as copy:
                stream = copy.add_stream_from_template(self.stream)
                for packet in self.container.demux(self.stream):
                    if packet.size:
                        packet.stream = stream
                        copy.mux(packet)
            content.seek(0)
            self.container = av.open(content)
            self.stream = self.container.streams.video[0]
        packets = [packet for packet in self.container.demux(self.stream) if packet.size]
        self.packets = [
            (bytes(p), float((p.pts - packets[0].pts) * p.time_base), p.is_keyframe)
            for p in packets
        ]


class RtspPublisher(threading.Thread):
    """Loops a file (or a Recording) in real time, and reconnects after the server restarts.

    `is_paused` keeps the connection open and sends nothing. Adding to `stream_time` makes the
    timestamps jump. `transform` maps each packet's bytes, and `speed` scales the sending rate.
    """

    def __init__(self, url, file):
        super().__init__(daemon=True)
        self.url = url
        self.sent_packet_count = 0
        self.is_paused = False
        self.stream_time = 10.0
        self.transform = None
        self.speed = 1.0
        self.playing_since = None
        """When the current file's first packet was sent, in monotonic seconds."""
        self._stopped = threading.Event()
        self.play_file(file)
        self.start()

    def play_file(self, file):
        """Switches to another file of the same codec, at once."""
        self._recording = file if isinstance(file, Recording) else Recording(file)

    def stop(self):
        self._stopped.set()
        self.join()

    def run(self):
        options = {"rtsp_transport": "tcp", "timeout": "5000000", "pkt_size": "1400"}
        while not self._stopped.wait(0.05):
            with suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", options=options) as rtsp:
                self._send_packets(rtsp, rtsp.add_stream_from_template(self._recording.stream))

    def _send_packets(self, rtsp, stream):
        due_time, previous_recording = time.monotonic(), None
        while True:
            recording = self._recording
            for index, (data, t, keyframe) in enumerate(recording.packets):
                if self._stopped.wait(due_time - time.monotonic()):
                    return
                if recording is not self._recording:
                    break
                if recording is not previous_recording:
                    self.playing_since, previous_recording = time.monotonic(), recording
                if not self.is_paused:
                    packet = av.Packet(self.transform(data) if self.transform else data)
                    packet.stream, packet.time_base = stream, TIME_BASE
                    packet.pts = round(
                        (self.stream_time + t - index * recording.period) / TIME_BASE
                    )
                    packet.dts = round((self.stream_time - 1) / TIME_BASE)
                    packet.is_keyframe = keyframe
                    rtsp.mux(packet)
                    self.sent_packet_count += 1
                self.stream_time += recording.period
                due_time += recording.period / self.speed
