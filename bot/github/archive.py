"""Streams a commit's archive, capped. A PR can drop or rewrite files in it, so each is known only by its hash."""

import gzip
import hashlib
import logging
import tarfile
import time
import zlib
from collections.abc import Container, Iterator
from typing import IO, Any, cast

import requests
import urllib3

from bot.code.source import MAX_FILE_BYTES
from bot.github.api import Api, GitHubError

MAX_ARCHIVE_BYTES = 400_000_000  # unpacked
MAX_ARCHIVE_SECONDS = 120
log = logging.getLogger(__name__)


class _TooLarge(Exception):
    pass


class _Capped:
    def __init__(self, stream: Any, limit: int) -> None:
        self._stream, self.left, self._deadline = stream, limit, time.monotonic() + MAX_ARCHIVE_SECONDS

    def read(self, size: int) -> bytes:
        data: bytes = self._stream.read(size)
        self.left -= len(data)
        if self.left < 0 or time.monotonic() > self._deadline:
            raise _TooLarge
        return data


class _Header(tarfile.TarInfo):
    """tarfile reads an extended header whole, whatever size it claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if not self.isreg() and self.size > 100_000:
            raise _TooLarge
        return super()._proc_member(archive)  # type: ignore[misc]


def blobs_in_archive(
    api: Api, repo: str, commit: str, wanted: Container[str], limit: int, most_members: int
) -> Iterator[tuple[str, bytes]]:
    """The wanted blobs, for as long as the archive is readable and within the limits."""
    try:
        link = api.request("GET", f"/repos/{repo}/tarball/{commit}").headers["location"]
        with requests.get(link, stream=True, timeout=30, verify=api.connections.verify) as response:
            response.raise_for_status()
            stream = _Capped(gzip.GzipFile(fileobj=response.raw), min(limit, MAX_ARCHIVE_BYTES))
            with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r|", bufsize=2**16, tarinfo=_Header) as archive:
                for count, member in enumerate(archive):
                    if member.size > stream.left + 2**17 or count > most_members:
                        raise _TooLarge
                    if (content := _content(archive, member)) is not None and (sha := _blob_id(content)) in wanted:
                        yield sha, content
    except (
        GitHubError,
        _TooLarge,
        KeyError,
        OSError,
        EOFError,
        zlib.error,
        tarfile.TarError,
        urllib3.exceptions.HTTPError,
    ) as error:
        log.warning("the archive was not read to its end: %s", type(error).__name__)  # its URL holds a secret


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes | None:
    if member.issym():
        return member.linkname.encode(errors="surrogateescape")
    file = archive.extractfile(member) if member.isfile() and member.size <= MAX_FILE_BYTES else None
    return file.read() if file else None


def _blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
