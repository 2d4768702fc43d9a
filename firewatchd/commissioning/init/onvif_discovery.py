"""Expands the address of an ONVIF camera or recorder to one camera for each of its channels."""

import asyncio
import re
from dataclasses import replace
from urllib.parse import unquote, urlsplit

import aiohttp

from firewatchd.commissioning.flame_size import FULL_SENSITIVITY_WIDTH
from firewatchd.commissioning.init.camera_list import CameraSpec
from firewatchd.commissioning.init.onvif_client import VideoProfile, fetch_video_profiles
from firewatchd.config.endpoints import check_url
from firewatchd.core.errors import UsageError, UserError

TIMEOUT_SECONDS = 30
MAX_CONCURRENT_DEVICES = 8
MAIN_STREAM_WIDTH = 1920
"""A stream this wide is not the substream of a later profile that lists no size."""
MAX_CHANNEL_NUMBER = 256

_ALTERNATIVE = "or give its rtsp:// URL"
_URL_CHANNEL = re.compile(r"(?i)/channels/(\d+)\d\d\b|(?:channel|camera|/ch|/c|preview_)=?(\d+)")
"""The channel in the URLs of Hikvision, Dahua, Axis, Uniview and Reolink recorders."""


def expand_onvif_specs(specs: list[CameraSpec], notes: list[str]) -> list[CameraSpec]:
    """Replaces each `onvif://` spec. Each channel that is skipped is added to `notes`."""

    async def expand_all() -> list[list[CameraSpec] | BaseException]:
        semaphore = asyncio.Semaphore(MAX_CONCURRENT_DEVICES)

        async def expand_spec(spec: CameraSpec) -> list[CameraSpec]:
            if not spec.url.lower().startswith("onvif:"):
                return [spec]
            async with semaphore:
                return await _query_device(spec, notes)

        return await asyncio.gather(*map(expand_spec, specs), return_exceptions=True)

    results = asyncio.run(expand_all())
    if errors := [each for each in results if isinstance(each, BaseException)]:
        is_usage_error = all(isinstance(each, UsageError) for each in errors)
        raise (UsageError if is_usage_error else UserError)("\n".join(map(str, errors)))
    return [spec for each in results if isinstance(each, list) for spec in each]


async def _query_device(spec: CameraSpec, notes: list[str]) -> list[CameraSpec]:
    if match := re.fullmatch(r"\w+://([^:/]*):?([^/]*)@([^@]*)", spec.url):
        user, password = unquote(match[1]), unquote(match[2]) or spec.password
        spec = replace(spec, url=f"onvif://{match[3]}", user=user, password=password)
    try:
        url = urlsplit(check_url(spec.url, ("onvif",)))
    except ValueError as error:
        raise UsageError(f"{spec.location}: the address {error}") from None
    host, subject = url.hostname or "", f"{spec.location}: {url.netloc}"
    try:
        query = fetch_video_profiles(host, url.port or 80, spec.user, spec.password)
        profiles = _rewrite_hosts(await asyncio.wait_for(query, TIMEOUT_SECONDS), host)
    except Exception as error:  # The library passes on whatever a malformed reply causes.
        raise UserError(f"{subject} {_describe_error(error, spec)}") from None
    channels = _group_channels(profiles)
    cameras: list[CameraSpec] = []
    for number, channel_profiles in channels.items():
        if not (usable_profiles := [profile for profile in channel_profiles if profile.url]):
            notes.append(f"{subject}: channel {number} gives no stream URL, and is skipped")
            continue
        name = f"{spec.name or host.replace('.', '-')}-{number}" if len(channels) > 1 else spec.name
        camera = _select_streams(replace(spec, name=name), usable_profiles)
        if any(camera.url == other.url for other in cameras):
            notes.append(
                f"{subject}: channel {number} has the URL of an earlier channel, and is skipped. "
                "Add it by its rtsp:// URL"
            )
        else:
            cameras.append(camera)
    if not cameras:
        raise UserError(f"{subject} has no video profile with a stream. Add one, {_ALTERNATIVE}")
    return cameras


def _rewrite_hosts(profiles: list[VideoProfile], host: str) -> list[VideoProfile]:
    """Removes credentials from the URLs, and replaces the device's own address with `host`.

    Behind NAT a device states its internal address. URLs with several hosts are those of a
    recorder's cameras, and keep them.
    """
    stated_hosts = {urlsplit(profile.url).hostname for profile in profiles if profile.url}

    def rewrite_url(url: str) -> str:
        parts = urlsplit(url)
        name = host if len(stated_hosts) == 1 else parts.hostname or host
        netloc = (f"[{name}]" if ":" in name else name) + (f":{parts.port}" if parts.port else "")
        return parts._replace(netloc=netloc).geturl()

    return [replace(profile, url=profile.url and rewrite_url(profile.url)) for profile in profiles]


def _group_channels(profiles: list[VideoProfile]) -> dict[int, list[VideoProfile]]:
    """Groups the profiles by source, under the device's own channel numbers where it has any."""
    sources: dict[str, list[VideoProfile]] = {}
    for profile in profiles:
        sources.setdefault(profile.source_token, []).append(profile)
    url_matches = [_URL_CHANNEL.search(group[0].url or "") for group in sources.values()]
    token_matches = [re.search(r"(\d+)\D*$", token) for token in sources]
    for matches in (url_matches, token_matches):
        numbers = [int(match[match.lastindex or 0]) for match in matches if match]
        if len(set(numbers)) == len(sources) and all(n <= MAX_CHANNEL_NUMBER for n in numbers):
            first_number = 1 if 0 in numbers else 0
            return {
                first_number + n: group for n, group in zip(numbers, sources.values(), strict=True)
            }
    return dict(enumerate(sources.values(), 1))


def _select_streams(spec: CameraSpec, profiles: list[VideoProfile]) -> CameraSpec:
    """Selects the largest stream, and a substream only if it still shows the smallest flame."""
    sizes = {}
    for profile in profiles:
        if profile.resolution_wh:
            sizes[profile.url or ""] = profile.resolution_wh
        elif all(width < MAIN_STREAM_WIDTH for width, _ in sizes.values()):
            return replace(spec, url=profile.url or "", comment="Found over ONVIF.")
    main_url = max(sizes, key=lambda url: sizes[url])
    main_width, main_height = sizes[main_url]
    substream_urls = [
        url
        for url, (width, height) in sizes.items()
        if FULL_SENSITIVITY_WIDTH <= width < main_width
        and abs(height / width - main_height / main_width) < 0.02
    ]
    substream = spec.substream or min(substream_urls, key=lambda url: sizes[url], default="")
    comment = f"Found over ONVIF: {main_width}x{main_height}."
    return replace(spec, url=main_url, substream=substream, comment=comment)


def _describe_error(error: Exception, spec: CameraSpec) -> str:
    """Quotes nothing from the device, whose reply could repeat the credentials."""
    subcodes = getattr(error, "subcodes", None) or []
    error_text = " ".join(map(str, [error, getattr(error, "status_code", ""), *subcodes]))
    if isinstance(error, OSError | aiohttp.ClientConnectionError):
        return f"does not answer. Check the address and its ONVIF port (HOST:PORT), {_ALTERNATIVE}"
    if re.search(r"(?i)authori[sz]|authenticat|\b40[13]\b", error_text):
        if not spec.user:
            return "requires a login. Add --user NAME, or the columns user and password"
        return f"refused the login. Check it: ONVIF often has separate users; {_ALTERNATIVE}"
    return f"does not support ONVIF there. Enable it in the camera, check the port, {_ALTERNATIVE}"
