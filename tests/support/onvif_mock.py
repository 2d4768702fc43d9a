"""An ONVIF device on loopback, which checks logins as cameras do and names an internal address."""

import base64
import hashlib
import re
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import parse_http_list, parse_keqv_list
from xml.etree import ElementTree
from xml.sax.saxutils import escape

ENVELOPE = """<?xml version="1.0"?><s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"
 xmlns:tds="http://www.onvif.org/ver10/device/wsdl" xmlns:trt="http://www.onvif.org/ver10/media/wsdl"
 xmlns:tt="http://www.onvif.org/ver10/schema" xmlns:ter="http://www.onvif.org/ver10/error">
<s:Body>{}</s:Body></s:Envelope>"""
FAULT = """<s:Fault><s:Code><s:Value>s:Sender</s:Value><s:Subcode><s:Value>ter:{}</s:Value>
</s:Subcode></s:Code><s:Reason><s:Text xml:lang="en">No</s:Text></s:Reason></s:Fault>"""
INTERNAL_HOST = "127.0.0.2"
CLOCK_OFFSET = timedelta(days=-400)


def format_elements(**children):
    return "".join(f"<tt:{name}>{value}</tt:{name}>" for name, value in children.items())


class OnvifMock(ThreadingHTTPServer):
    """`profiles`: (source token, (width, height) or None, URL). Use it in `with`.

    A URL is complete, or only the part after the host, or None for a profile that faults.
    """

    def __init__(self, login, profiles, http_digest=False, clock_offset=CLOCK_OFFSET, has_utc=True):
        self.clock_offset, self.has_utc = clock_offset, has_utc
        super().__init__(("127.0.0.1", 0), _Handler)
        self.login, self.profiles, self.http_digest = login, profiles, http_digest
        self.address = f"127.0.0.1:{self.server_port}"
        self.rejection_count = 0
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def now(self):
        return datetime.now(UTC) + self.clock_offset

    def create_reply(self, operation, request):
        if operation == "GetSystemDateAndTime":
            now = self.now + timedelta(hours=0 if self.has_utc else 5.5)
            utc = format_elements(
                Time=format_elements(Hour=now.hour, Minute=now.minute, Second=now.second),
                Date=format_elements(Year=now.year, Month=now.month, Day=now.day),
            )
            clock = format_elements(
                DateTimeType="Manual",
                DaylightSavings="false",
                **{"UTCDateTime" if self.has_utc else "LocalDateTime": utc},
            )
            return "tds", f"<tds:SystemDateAndTime>{clock}</tds:SystemDateAndTime>"
        if operation == "GetServices":
            return "tds", (
                "<tds:Service><tds:Namespace>http://www.onvif.org/ver10/media/wsdl</tds:Namespace>"
                f"<tds:XAddr>http://{INTERNAL_HOST}:{self.server_port}/onvif/media</tds:XAddr>"
                f"<tds:Version>{format_elements(Major=2, Minor=60)}</tds:Version></tds:Service>"
            )
        if operation == "GetProfiles":
            return "trt", "".join(
                self._format_profile(n, *p[:2]) for n, p in enumerate(self.profiles)
            )
        rest = self.profiles[int(request.findtext(".//{*}ProfileToken"))][2]
        if rest is None:
            return None, None
        url = rest if "://" in rest else f"rtsp://{INTERNAL_HOST}{rest}"
        validity = format_elements(InvalidAfterReboot="false", Timeout="PT0S")
        uri = format_elements(Uri=escape(url), InvalidAfterConnect="false")
        return ("trt", f"<trt:MediaUri>{uri}{validity}</trt:MediaUri>")

    def _format_profile(self, number, source_token, size):
        entity = format_elements(Name="it", UseCount=1)
        parts = format_elements(
            Name="it", VideoSourceConfiguration=entity + format_elements(SourceToken=source_token)
        )
        if size:
            encoder = format_elements(
                Encoding="H264",
                Resolution=format_elements(Width=size[0], Height=size[1]),
                Quality=5,
            )
            parts += format_elements(VideoEncoderConfiguration=entity + encoder)
        return f'<trt:Profiles token="{number}">{parts}</trt:Profiles>'


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = ElementTree.fromstring(self.rfile.read(int(self.headers["Content-Length"])))
        operation = re.sub(r"\{.*\}", "", request.find("{*}Body")[0].tag)
        if self.server.http_digest and not self._has_digest():
            self.server.rejection_count += "Authorization" in self.headers
            self._send_reply(401, "", 'Digest realm="camera", nonce="abc", qop="auth"')
        elif self.server.http_digest or "Time" in operation or self._has_token(request):
            namespace, content = self.server.create_reply(operation, request)
            if content is None:
                fault = FAULT.format("IncompleteConfiguration")
                self._send_reply(500, ENVELOPE.format(fault))
                return
            tag = f"{namespace}:{operation}Response"
            self._send_reply(200, ENVELOPE.format(f"<{tag}>{content}</{tag}>"))
        else:
            self.server.rejection_count += 1
            self._send_reply(400, ENVELOPE.format(FAULT.format("NotAuthorized")))

    def _has_token(self, request):
        user, digest, nonce, created = (
            request.findtext(f".//{{*}}{name}", "")
            for name in ("Username", "Password", "Nonce", "Created")
        )
        signed = base64.b64decode(nonce) + (created + self.server.login[1]).encode()
        if (user, base64.b64decode(digest)) != (
            self.server.login[0],
            hashlib.sha1(signed).digest(),
        ):
            return False
        sent = datetime.fromisoformat(created)
        return abs(sent - self.server.now) < timedelta(minutes=5)

    def _has_digest(self):
        def compute_md5(*parts):
            return hashlib.md5(":".join(parts).encode()).hexdigest()

        header = self.headers.get("Authorization", "").removeprefix("Digest ")
        fields = parse_keqv_list(parse_http_list(header))
        user, password = self.server.login
        middle = (fields.get(key, "") for key in ("nonce", "nc", "cnonce", "qop"))
        return fields.get("response") == compute_md5(
            compute_md5(user, "camera", password), *middle, compute_md5("POST", self.path)
        )

    def _send_reply(self, status, text, challenge=None):
        self.send_response(status)
        self.send_header("Content-Type", "application/soap+xml")
        if challenge:
            self.send_header("WWW-Authenticate", challenge)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
