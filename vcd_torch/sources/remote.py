"""Files at fsspec URLs."""

import hashlib
import re
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

from vcd_torch.errors import UnreadableVideo, VcdError, to_install
from vcd_torch.sources.urls import Stamp, Url

STALL_SECONDS = 60
# What file systems call the version of a file, the surest first.
_VERSIONS = ("ETag", "etag", "mtime", "LastModified", "Last-Modified", "last_modified", "updated", "modify", "created")
# By default s3fs holds ten parts of 50 MiB in memory, and gives no sign of progress until it has them all.
_S3 = {"max_concurrency": 1, "default_block_size": 5 << 20}


def stamp(url: str) -> Stamp:
    """The size, and a signed 64-bit number that changes with the content. Raises `OSError`.

    A location that `find_videos` took from a listing costs no request.
    """
    if known := (url := Url(url)).stamp:
        return known
    with _as_os_error(url):
        system, path = _locate(url)
        return _stamp_of(system.info(path))


def check_protocol(url: Url) -> None:
    """Raises `VcdError` if no such URL could be read, whatever it names."""
    if url.lower().startswith("s3") and url.has_login:
        raise VcdError(f"cannot read {url}: give S3's credentials in the environment or ~/.aws, not in the URL")
    for protocol in ["http"] if url.is_http else re.findall(r"(?:^|::)([\w+-]+)(?=://|::)", url):
        try:
            import fsspec

            fsspec.get_filesystem_class(protocol.lower())
        except ImportError as error:
            ours = protocol.lower() in ("s3", "s3a", "http", "https") or error.name == "fsspec"
            raise VcdError(f"cannot read {url}: {to_install('remote') if ours else error}") from None
        except ValueError:
            raise VcdError(f"cannot read {url}: fsspec knows no protocol {protocol!r}; check its spelling") from None


def list_files(url: Url) -> list[tuple[Url, str]]:
    """The file, the files under the prefix or those that fit the pattern, each with its name below what was given."""
    try:
        system, path = _locate(url)
        found = system.find(path, detail=True) if "*" not in path else {}
        if not found and re.search(r"[*?[]", path):
            for name, facts in system.glob(path, detail=True).items():
                found |= system.find(name, detail=True) if facts["type"] == "directory" else {name: facts}
    except Exception as error:  # each file system has errors of its own
        raise VcdError(f"cannot list {url}: {_reason(url, error)}; check the URL and your credentials") from None
    # Listed names lack the protocol, the host and the outer links of a chain.
    outer = re.search(r"::\w+://.*", url.full[url.full.index("://") :])
    after = outer[0] if outer else ""
    before = url.full.removesuffix(after).rstrip("/").removesuffix(path.strip("/"))
    before += "" if before.endswith("/") else "//" if before.endswith(":") else "/"
    root = path if any(name.startswith(path) for name in found) else re.split(r"[*?[]", path)[0].rpartition("/")[0]
    files = []
    for name, facts in sorted(found.items()):
        if facts["type"] != "directory" and not name.endswith("/"):
            file = Url(name if url.is_http else before + name.lstrip("/") + after)
            file.stamp = None if url.is_http else _stamp_of(facts)
            files.append((file, name.removeprefix(root).lstrip("/")))
    return files


@contextmanager
def fetched(url: str, stopped: Callable[[], bool] = lambda: False) -> Iterator[Path]:
    """A local copy, for the time of the block. Raises `UnreadableVideo`."""
    url = Url(url)
    with tempfile.TemporaryDirectory(prefix="vcd-", ignore_cleanup_errors=True) as folder:
        try:
            _download(url, path := Path(folder, "video"), stopped)
        except Exception as error:
            raise UnreadableVideo(f"the download failed: {_reason(url, error)}") from None
        yield path


@contextmanager
def streamed(url: Url) -> Iterator[Any]:
    """A file object that can only be read on. Its failures become `OSError`."""

    def read(size: int) -> bytes:
        with _as_os_error(url):
            return file.read(size)

    with _as_os_error(url):
        system, path = _locate(url)
        file = system.open(path, "rb", **{"block_size": 0} if url.is_http else {})  # which asks for no ranges
    with file:
        yield SimpleNamespace(read=read)


def read_range(url: Url, start: int, count: int) -> bytes:
    """Raises `OSError`."""
    with _as_os_error(url):
        system, path = _locate(url)
        return system.cat_file(path, start=start, end=start + count)


@contextmanager
def _as_os_error(url: Url) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each file system has errors of its own
        raise OSError(_reason(url, error)) from None


def _download(url: Url, target: Path, stopped: Callable[[], bool]) -> None:
    """In a thread that can be left behind, since not every file system has a timeout."""
    from fsspec.callbacks import Callback

    done: Future[None] = Future()
    abandoned = threading.Event()

    def check(*_: object, **__: object) -> None:
        if abandoned.is_set():
            raise InterruptedError

    def run() -> None:
        try:
            system, path = _locate(url)
            done.set_result(system.get_file(path, str(target), callback=progress))
        except Exception as error:
            done.set_exception(error)

    progress = Callback(hooks={"check": check})
    threading.Thread(target=run, daemon=True).start()
    received, silent = (0, 0), 0
    try:
        while not wait([done], 1).done:
            # Some file systems, such as SFTP, report nothing, but their file grows.
            before, received = received, (progress.value, target.stat().st_size if target.exists() else 0)
            silent = silent + 1 if received == before else 0
            if silent >= STALL_SECONDS or stopped():
                raise InterruptedError("the run was stopped") if stopped() else TimeoutError
    finally:
        abandoned.set()
    done.result()


def _locate(url: Url) -> tuple[Any, str]:
    import fsspec

    if not url.is_http:
        protocol, _, rest = url.full.partition(":")
        spelt = f"{protocol.lower()}:{rest}"
        system, path = fsspec.url_to_fs(spelt, **dict.fromkeys(re.findall(r"(?:^|::)(s3a?)://", spelt), _S3))
        system.invalidate_cache()  # a listing from an earlier call would hide new and changed files
        return system, path
    from aiohttp import ClientTimeout

    # aiohttp's defaults would end any download after five minutes, and spoil signatures by quoting them anew.
    timeout = ClientTimeout(total=None, sock_connect=STALL_SECONDS, sock_read=STALL_SECONDS)
    system = fsspec.filesystem("http", encoded=True, client_kwargs={"timeout": timeout, "trust_env": True})
    return system, quote(url.full, safe="%/:?#[]@!$&'()*+,;=")


def _stamp_of(facts: dict[str, Any]) -> Stamp:
    # Where the server does not say, the file must count as changed.
    version = next((facts[name] for name in _VERSIONS if facts.get(name)), None) or uuid.uuid4()
    if isinstance(version, datetime):  # a listing may give as a number what `info` gives as a date
        version = version.timestamp()
    digest = hashlib.blake2b(str(version).strip('"').encode(), digest_size=8).digest()
    return facts.get("size") or 0, int.from_bytes(digest, signed=True)


def _reason(url: Url, error: BaseException) -> str:
    if url.is_http and isinstance(error, FileNotFoundError):
        error = error.__cause__ or error  # fsspec gives this name to any failure
    if isinstance(error, FileNotFoundError):
        return "no such file"
    if isinstance(error, TimeoutError):
        return f"it stalled for {STALL_SECONDS} s"
    if status := getattr(error, "status", None):
        return url.scrub(f"HTTP {status} {getattr(error, 'message', '')}".strip())
    return url.scrub(" ".join(str(error).split()) or type(error).__name__)
