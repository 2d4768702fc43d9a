"""Probable mistakes in a valid configuration. The daemon still starts with them."""

from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from firewatchd.config.camera import CameraConfig
from firewatchd.config.node import NodeConfig

_DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}


def find_duplicate_streams(cameras: Mapping[str, CameraConfig]) -> Iterator[tuple[str, str]]:
    """Yields the ids of each pair of cameras that read the same network stream."""
    camera_ids_by_stream: dict[tuple[object, ...], str] = {}
    for camera_id, camera in cameras.items():
        for url in filter(None, (camera.url, camera.substream)):
            parts = urlsplit(url)
            if parts.scheme not in _DEFAULT_PORTS:
                continue
            port = parts.port or _DEFAULT_PORTS[parts.scheme]
            stream = parts.hostname, port, parts.path.rstrip("/"), parts.query
            first_id = camera_ids_by_stream.setdefault(stream, camera_id)
            if first_id != camera_id:
                yield first_id, camera_id
                break


def find_errors(config: NodeConfig) -> list[str]:
    """Returns the mistakes that probably leave a view unmonitored."""
    return [
        f'cameras "{first_id}" and "{second_id}" have the same URL, so one view is probably '
        "not monitored. Correct the URL, or remove one camera and use zones"
        for first_id, second_id in find_duplicate_streams(config.cameras)
    ]


def find_warnings(config: NodeConfig) -> list[str]:
    warnings = [
        f'camera "{camera_id}" has masks and `fixed_view: false`. A mask stays at its position '
        "in the image, so it covers other objects when the camera moves"
        for camera_id, camera in config.cameras.items()
        if camera.masks and not camera.fixed_view
    ]
    has_peers = config.peers or any(camera.standby_for for camera in config.cameras.values())
    if has_peers and not config.mqtt:
        warnings.append(
            "`peers` and `standby_for` need `mqtt`, which carries the heartbeats. Without it, "
            "every peer is lost and every standby camera is monitored"
        )
    return warnings
