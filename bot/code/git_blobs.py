"""Reads files' content out of a git repository."""

import contextlib
import io
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from bot.code.source import SourceError


class BlobReader:
    """Safe to use from several threads."""

    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self._folder = folder
        self._environment = environment
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None  # It answers all single reads.
        self._is_closed = False

    def read(self, sha: str) -> bytes:
        """Raises `SourceError`."""
        with self._lock:
            with contextlib.suppress(OSError):
                content = self._ask(sha)
                if content is not None:
                    return content
            self._end_process()  # A damaged object ends it, and must not cost the reads that follow.
        raise SourceError("git does not have this file's content")

    def _ask(self, sha: str) -> bytes | None:
        if self._is_closed:
            return None
        if not self._process:
            self._process = self._start()
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(f"{sha}\n".encode())
        self._process.stdin.flush()
        return _next_answer(self._process.stdout)

    def read_many(self, shas: Sequence[str]) -> dict[str, bytes]:
        """Those that can be read. Each call has a process of its own, so calls run side by side."""
        contents = {}
        waiting = list(dict.fromkeys(shas))
        while waiting:
            try:
                output, _ = self._start("--buffer").communicate("".join(f"{sha}\n" for sha in waiting).encode())
            except OSError:
                break
            answers = io.BytesIO(output)
            answered = 0
            while answers.tell() < len(output):
                content = _next_answer(answers)
                if content is not None:
                    contents[waiting[answered]] = content
                answered += 1
            waiting = waiting[max(1, answered) :]  # A damaged object ends the process, and another reads the rest.
        return contents

    def _start(self, *options: str) -> subprocess.Popen[bytes]:
        # It has a session of its own, so that it outlives Ctrl-C and the last findings can still be recorded.
        return subprocess.Popen(
            ["git", "cat-file", "--batch", *options],
            cwd=self._folder,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _end_process(self) -> None:
        if self._process:
            self._process.communicate()
            self._process = None

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._end_process()


def _next_answer(answers: IO[bytes]) -> bytes | None:
    """None if git lacks the object, or has ended."""
    header = answers.readline().split()
    if len(header) != 3:
        return None
    _sha, _kind, size = header
    content = answers.read(int(size))
    return content if answers.read(1) == b"\n" else None  # Git ends each whole answer with a line feed.
