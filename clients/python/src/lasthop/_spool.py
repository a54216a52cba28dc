"""The directory that keeps events while Lasthop is down.

`lasthop run` shares its format, which docs/reference/spool.md gives. It needs no lock, because a
file appears whole and an event that is sent twice changes no verdict.
"""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ._events import encode, loss, now, unique_id

LIMIT_BYTES = 64 * 1024 * 1024
# What the smallest file takes on disk. Counting it bounds the number of files too.
BLOCK_BYTES = 4096
# A file under this size is rewritten with the next events, so that a trickle makes few files.
SMALL_BYTES = 32 * 1024
# A file that names no service is from an earlier release, and goes to whoever sends next.
FILE_NAME = re.compile(r"(\d{13}-[^@]*|lost)(@(?P<service>.*))?\.jsonl")
# With the rest of a file's name, this stays under the usual limit of 255 bytes.
NAME_LENGTH = 180
LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
DEFAULT_PORTS = {"http": ":80", "https": ":443"}
# Another service's events that have waited for so long may have nobody left to send them.
STRANDED_SECONDS = 86_400


class SpoolFull(Exception):
    """The events were dropped, and a note of that waits in the spool."""


def service_names(url: str) -> list[str]:
    """The service's name in a spool, and then its other spellings."""
    scheme, _, place = url.partition("://") if "://" in url else ("", "", url)
    place = place.rpartition("@")[2].rstrip("/")
    address, slash, path = place.partition("/")
    default_port = DEFAULT_PORTS.get(scheme.lower(), "")
    address = address.lower().removesuffix(default_port)
    host = re.sub(r":\d+$", "", address)
    ports = [address[len(host) :]] if host != address else ["", default_port]
    hosts = LOOPBACK if host in LOOPBACK else [host]
    places = [*(one + port + slash + path for one in hosts for port in ports), place]
    return list(dict.fromkeys(re.sub(r"[^A-Za-z0-9.-]", "_", it) for it in places))


class Spool:
    """The files of one service. A directory may hold those of several."""

    def __init__(self, url: str, chosen: str | os.PathLike[str] | None) -> None:
        names = service_names(url)
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        usual = [Path(state, "lasthop/spool", name) for name in names]
        # Earlier releases kept a directory for each spelling of the URL.
        self._directories = [it.absolute() for it in ([Path(chosen)] if chosen else usual)]
        self.directory, self._service = self._directories[0], names[0][-NAME_LENGTH:]
        self._latest: Path | None = None

    def keep(self, lines: bytes) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._size() + max(len(lines), BLOCK_BYTES) > LIMIT_BYTES:
            # Each note replaces the last: Lasthop distrusts the silence of jobs before its time.
            self._write("lost", encode(loss("the spool was full")))
            raise SpoolFull(f"the spool {self.directory} is full")
        small = self._latest
        earlier = (self.read(small) if small else None) or b""
        written = self._write(f"{now() // 1000:013}-{unique_id()}", earlier + lines)
        self._latest = written if len(earlier) + len(lines) < SMALL_BYTES else None
        if small and earlier:
            self.remove(small)

    def files(self) -> list[Path]:
        """Those that are waiting, oldest first."""
        own = (file for file, service in self._all() if service in (None, self._service))
        return sorted(own, key=lambda file: file.name)

    def stranded(self) -> Path | None:
        """A file of another service that has waited too long, as after a change of URL."""
        for file, service in self._all():
            with suppress(OSError):
                is_other = service not in (None, self._service)
                if is_other and time.time() - file.stat().st_mtime > STRANDED_SECONDS:
                    return file
        return None

    def _all(self) -> Iterator[tuple[Path, str | None]]:
        for directory in self._directories:
            with suppress(OSError):
                for match in filter(None, map(FILE_NAME.fullmatch, os.listdir(directory))):
                    yield directory / match[0], match["service"]

    @staticmethod
    def read(file: Path) -> bytes | None:
        """None if another process has sent it, or it is not this user's."""
        try:
            return file.read_bytes().rstrip(b"\n") + b"\n"
        except OSError:
            return None

    @staticmethod
    def remove(file: Path) -> None:
        with suppress(OSError):
            file.unlink()

    @staticmethod
    def set_aside(file: Path) -> Path | None:
        """For a file with an event that this token may not send, which would otherwise hold up
        all the others for good. None if another process has taken it."""
        try:
            return file.replace(file.with_suffix(".refused"))
        except OSError:
            return None

    def _size(self) -> int:
        total = 0
        for file in self.files():
            with suppress(FileNotFoundError):
                total += max(file.stat().st_size, BLOCK_BYTES)
        return total

    def _write(self, stem: str, lines: bytes) -> Path:
        descriptor, scratch = tempfile.mkstemp(".tmp", dir=self.directory)
        try:
            with open(descriptor, "wb", buffering=0) as file:
                if file.write(lines) != len(lines):
                    raise OSError(f"{self.directory} has no room")
                os.fsync(descriptor)
            return Path(scratch).replace(self.directory / f"{stem}@{self._service}.jsonl")
        finally:
            self.remove(Path(scratch))
