"""Queries one ONVIF device for its video profiles, through the Media service."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import aiohttp
from onvif import ONVIFCamera
from onvif.exceptions import ONVIFError
from zeep.exceptions import Error as SoapError
from zeep.exceptions import Fault

STREAM_SETUP = {"Stream": "RTP-Unicast", "Transport": {"Protocol": "RTSP"}}
MAX_UTC_OFFSET = timedelta(hours=14)
UTC_OFFSET_STEP = timedelta(minutes=15)


@dataclass(frozen=True, slots=True)
class VideoProfile:
    source_token: str
    """Identifies the sensor, or the recorder's channel."""
    resolution_wh: tuple[int, int] | None
    """None if the device lists none: the Media service cannot describe H.265."""
    url: str | None
    """As the device states it; None if it answered the request for it with a fault."""


class _Device(ONVIFCamera):
    """Adds HTTP Digest, which many cameras need, to the library's WS-Security."""

    def __init__(
        self, host: str, port: int, user: str, password: str, session: aiohttp.ClientSession
    ) -> None:
        # With nat_override, the credentials go only to the address that the user gave.
        super().__init__(host, port, user, password, no_cache=True, nat_override=True)
        self._digest_session = session
        self.clock_offset = timedelta()

    async def create_onvif_service(self, *arguments: Any, **options: Any) -> Any:
        self.dt_diff = self.clock_offset
        service = await super().create_onvif_service(*arguments, **options)
        service.transport.session = self._digest_session
        return service

    async def measure_clock_offset(self) -> None:
        """WS-Security needs the device's time. The library's own query requires UTCDateTime."""
        service = await self.create_devicemgmt_service()
        try:
            reply = await service.authless_GetSystemDateAndTime()
        except Fault:
            reply = None
            with suppress(Fault):
                reply = await service.GetSystemDateAndTime()
        with suppress(AttributeError, TypeError, ValueError):  # It states no valid time.
            self.clock_offset = _compute_clock_offset(reply)
        await self.services.pop(service.binding_key).close()


def _compute_clock_offset(reply: Any) -> timedelta:
    """Returns the device's clock minus ours, from a reply to GetSystemDateAndTime."""
    stated = reply.UTCDateTime or reply.LocalDateTime
    date, time = stated.Date, stated.Time
    fields = date.Year, date.Month, date.Day, time.Hour, time.Minute, time.Second
    offset = datetime(*fields, tzinfo=UTC) - datetime.now(UTC)
    if not reply.UTCDateTime and abs(offset) <= MAX_UTC_OFFSET + UTC_OFFSET_STEP:
        # Devices disagree on the sign in TimeZone, so take the nearest possible UTC offset.
        offset -= round(offset / UTC_OFFSET_STEP) * UTC_OFFSET_STEP
    return offset


async def fetch_video_profiles(
    host: str, port: int, user: str, password: str
) -> list[VideoProfile]:
    """Returns the profiles in the device's order. It raises whatever the library raises."""
    digest = aiohttp.DigestAuthMiddleware(user, password)
    async with aiohttp.ClientSession(middlewares=[digest]) as session:
        device = _Device(host, port, user, password, session)
        try:
            await device.measure_clock_offset()
            await device.update_xaddrs()
            media = await device.create_media_service()
            return [
                await _fetch_profile(media, profile)
                for profile in await media.GetProfiles() or []
                if profile.VideoSourceConfiguration
            ]
        finally:
            await device.close()


async def _fetch_profile(media: Any, profile: Any) -> VideoProfile:
    url = None
    with suppress(SoapError, ONVIFError, AttributeError):
        reply = await media.GetStreamUri(
            {"StreamSetup": STREAM_SETUP, "ProfileToken": profile.token}
        )
        url = reply.Uri.strip() or None
    encoder = profile.VideoEncoderConfiguration
    resolution = encoder and encoder.Resolution
    has_size = resolution and resolution.Width and resolution.Height
    resolution_wh = (resolution.Width, resolution.Height) if has_size else None
    return VideoProfile(profile.VideoSourceConfiguration.SourceToken or "", resolution_wh, url)
