"""URLs whose text is safe to show and to store."""

import hashlib
import posixpath
import re
from typing import Any
from urllib.parse import quote, urljoin

Stamp = tuple[int, int]

_URL = re.compile(r"(?:\w+::)*[a-z][a-z0-9+_-]+://", re.IGNORECASE)
# A password may hold a slash. A user without one is kept outside HTTP, since Azure names its container there.
_LOGIN = re.compile(r"(?<=://)(?:[^/?:]*:[^/?]*|[^/:@\[]+:(?!\d*/|:)[^@]*)@|(?:(?<=http://)|(?<=https://))[^/?]*@")
# What signs a request for S3, Google, Azure or CloudFront. It changes from day to day and says nothing of the video.
_SIGNING = re.compile(
    r"x-(amz|goog|oss)-.*|.*signature|sig|.*access-?(key)?-?id|key-?(pair-id|name)|expires|policy|.*pass(word|wd)?|pwd",
    re.IGNORECASE,
)
_AZURE_SIGNING = re.compile(r"s(v|s|rt?|p|pr|t|e|i|ip|dd|k\w+)")
# Secret too, but it may be all that tells two videos apart.
_TOKEN = re.compile(r".*(token|secret|key|auth(orization)?|credential|session|jwt|hmac|hdnts).*", re.IGNORECASE)


class Url(str):
    """Reads as the URL without its credentials, so that no id, index or message can come to hold them."""

    full: str
    stamp: Stamp | None = None
    """Where a listing gave it."""

    def __new__(cls, text: str) -> "Url":
        if isinstance(text, Url):
            return text
        url = super().__new__(cls, _without_credentials(text))
        url.full = text
        return url

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    @property
    def is_http(self) -> bool:
        return self.lower().startswith(("http://", "https://"))

    @property
    def has_login(self) -> bool:
        return bool(_LOGIN.search(self.full))

    @property
    def path(self) -> str:
        """Without a query, or the outer links of a chain such as `zip://a.mp4::s3://bucket/b.zip`."""
        return self._split(self)[0]

    def beside(self, relative: str) -> str:
        """The URL of a file in the same folder, with the same login."""
        path, rest = self._split(self.full)
        root, _, folder = path[: path.rindex("/") + 1].partition("://")
        if self.is_http:
            # A name may be quoted already, and may bring a query of its own.
            return urljoin(f"{root}://{folder}", "./" + quote(relative, safe="%/:?@!$&'()*+,;="))
        return f"{root}://{posixpath.normpath(folder + relative)}{'/' * relative.endswith('/')}{rest}"

    def scrub(self, message: str) -> str:
        """Libraries quote the URL in their errors, whole or in parts."""
        for login in _LOGIN.findall(self.full):
            message = message.replace(login, "")
        return re.sub(r"\w+://[^\s'\"]+", lambda found: _without_credentials(found[0]), message)

    def _split(self, text: str) -> tuple[str, str]:
        ending = re.compile("[?#]" if self.is_http else r"::\w+://").search(text, text.index("://"))
        return (text[: ending.start()], text[ending.start() :]) if ending else (text, "")


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def _without_credentials(url: str) -> str:
    url = _LOGIN.sub("", url)
    if not (found := re.search(r"(https?://[^?]*)\?(.*)", url, re.IGNORECASE)):
        return url
    fields = [field.partition("=") for field in found[2].split("&")]
    azure = any(name == "sig" for name, _, _ in fields)
    kept = [
        name + equals + (_digest(value) if _TOKEN.fullmatch(name) else value)
        for name, equals, value in fields
        if not (_SIGNING.fullmatch(name) or (azure and _AZURE_SIGNING.fullmatch(name)))
    ]
    return url[: found.end(1)] + ("?" + "&".join(kept) if kept else "")


def _digest(secret: str) -> str:
    if re.fullmatch("~[0-9a-f]{12}", secret):  # a URL that was shown before stays as it is
        return secret
    return "~" + hashlib.blake2b(secret.encode(errors="replace"), digest_size=6).hexdigest()
