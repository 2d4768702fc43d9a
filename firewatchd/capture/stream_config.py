"""How to open one stream. The supervisor imports this module, so it must not load FFmpeg."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from firewatchd.config.camera import CameraConfig

NvdecPolicy = Literal["never", "if_beneficial", "required"]


@dataclass(frozen=True, slots=True)
class StreamConfig:
    """One network stream, or a local file to loop."""

    address: str = field(repr=False)
    """A file's path, or a URL with its credentials: a secret."""
    transport: str = "tcp"
    ca_file: Path | None = None
    verify_tls: bool = True
    nvdec: NvdecPolicy = "never"
    rotate: int = 0
    """Degrees clockwise."""

    @classmethod
    def from_config(
        cls, camera: CameraConfig, accelerator: str = "auto"
    ) -> tuple[StreamConfig, ...]:
        """Returns the main stream of `camera`, followed by its substream if it has one."""
        nvdec: NvdecPolicy = "never"
        if camera.decoder == "nvdec":
            nvdec = "required"
        elif camera.decoder == "auto" and accelerator in ("cuda", "tensorrt"):
            nvdec = "if_beneficial"
        return tuple(
            cls(address, camera.transport, camera.ca_file, camera.verify_tls, nvdec, camera.rotate)
            for address in (camera.get_stream_url(), camera.get_substream_url())
            if address
        )

    @property
    def is_file(self) -> bool:
        return "://" not in self.address

    @property
    def scheme(self) -> str:
        return "file" if self.is_file else self.address.partition("://")[0]

    @property
    def display_address(self) -> str:
        """The address for messages. It omits a URL's path and query, which can hold a password."""
        if self.is_file:
            return self.address
        return f"{self.scheme}://{urlsplit(self.address).netloc.rpartition('@')[2]}"
