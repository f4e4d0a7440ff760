"""The kinds of live stream that are read. None of them can lead to a local file."""

from vcd_torch.errors import VcdError

_WEB = "http,https,tcp,tls,crypto,httpproxy"
_PROTOCOLS = {
    "http": _WEB,
    "https": _WEB,
    "rtsp": "tcp,rtp,udp",
    "rtsps": "tcp,tls,rtp,udp",
    "rtmp": "rtmp,tcp",
    "rtmps": "rtmps,tcp,tls",
    "udp": "udp",
}


def protocols_for(url: str) -> str:
    """Those that FFmpeg may use for this URL, as it lists them."""
    scheme, separator, _ = url.partition("://")
    if not separator or scheme not in _PROTOCOLS:
        raise VcdError(
            f"a stream is - for standard input, or a URL that begins with one of {', '.join(_PROTOCOLS)}; "
            "for a file use `vcd search`"
        )
    return _PROTOCOLS[scheme]
