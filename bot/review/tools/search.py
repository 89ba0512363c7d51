"""Searches every file at the head, so that callers can be found."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import re2

from bot.agent import ToolError, ToolOutput
from bot.code.change import Change
from bot.code.diff import visible
from bot.code.globs import Globs
from bot.code.source import MAX_FILE_BYTES, SUBMODULE, SourceError, text_of
from bot.concurrency import parallel_map
from bot.review.tools.grounding import seen

MOST_MATCHES, MOST_IN_A_FILE, LONGEST_MATCH = 80, 20, 240
MOST_EXTRA_FETCHES = 50  # of unchanged files that the repository's archive lacks


class Search:
    """One for a review: the repository is fetched once, and a pattern that several parts try runs once."""

    def __init__(self, change: Change) -> None:
        self._change = change
        self._lock = threading.Lock()
        self._files: dict[str, str] | None = None
        self._left_out: list[str] = []
        self._answers: dict[tuple[str, str | None], ToolOutput] = {}

    def __call__(self, pattern: str, glob: str | None, globs: Globs | None) -> ToolOutput:
        options = re2.Options()
        options.never_nl, options.log_errors = True, False
        try:
            compiled = re2.compile(b"(?m)" + pattern.encode(), options)
        except re2.error as error:
            problem = text_of(error.args[0]) if isinstance(error.args[0], bytes) else error
            raise ToolError(
                f"Not a valid RE2 pattern: {problem}. Put a backslash before a literal ( [ or *. "
                "Look-around and back-references are not supported."
            ) from None
        with self._lock:
            if (pattern, glob) not in self._answers:
                self._answers[pattern, glob] = self._answer(compiled, globs)
            return self._answers[pattern, glob]

    def _answer(self, pattern: Any, globs: Globs | None) -> ToolOutput:
        files = {path: blob for path, blob in self._load().items() if globs is None or path in globs}
        matching = [path for path, blob in files.items() if pattern.search(self._content(path, blob))]
        matching.sort(key=lambda path: self._change.skip_rules.by_name(path) is not None)
        text, notes, count = [], [], 0
        for index, path in enumerate(matching):
            if count >= MOST_MATCHES:
                rest = ", ".join(matching[index : index + 10])
                text.append(f"[{len(matching) - index} more files match, such as {rest}. Narrow the pattern or glob.]")
                break
            most = MOST_IN_A_FILE if len(matching) > 1 else MOST_MATCHES
            hits = list(_hits(pattern, self._content(path, files[path]), most + 1))
            text += [path, *(f"{number}|{line}" for number, line in hits[:most])]
            text += ["[More matches in this file. Search it alone, or read it.]"] * (len(hits) > most)
            notes.append(seen(path, "head", (number for number, _ in hits[:most])))
            count += len(hits)
        text = text or [f"No match in {len(files)} files."]
        if left_out := [path for path in self._left_out if globs is None or path in globs]:
            text.append(f"[{len(left_out)} files were not searched, such as {', '.join(left_out[:5])}. Try read_file.]")
        if self._change.trees["head"].truncated:
            text.append("[The repository is too large to list whole, so more files were not searched.]")
        return ToolOutput("\n".join(text), {"shown": notes})

    def _content(self, path: str, blob: str) -> bytes:
        content = self._change.source.blob(blob)
        return b"" if self._change.is_binary(path, content) else content.replace(b"\0", b"").replace(b"\r\n", b"\n")

    def _load(self) -> dict[str, str]:
        if self._files is None:
            change, source = self._change, self._change.source
            entries = {path: entry for path, entry in change.trees["head"].entries.items() if entry.mode != SUBMODULE}
            small = {path: entry.blob for path, entry in entries.items() if entry.size <= MAX_FILE_BYTES}
            source.preload(change.head)
            lacking = [path for path, blob in small.items() if not source.holds(blob)]
            others = [path for path in lacking if path not in change.files and not change.skip_rules.by_name(path)]
            changed = [path for path in lacking if path in change.files and not change.files[path].skipped]

            def fetch(path: str) -> None:
                with contextlib.suppress(SourceError):
                    source.blob(small[path])

            parallel_map(fetch, changed + others[:MOST_EXTRA_FETCHES])
            self._files = {path: blob for path, blob in sorted(small.items()) if source.holds(blob)}
            self._left_out = [path for path in entries if path not in self._files]
        return self._files


def _hits(pattern: Any, content: bytes, most: int) -> Iterator[tuple[int, str]]:
    position, number = 0, 1
    for _ in range(most):
        found = pattern.search(content, position) if position < len(content) else None
        if not found or (found.start() == len(content) and content.endswith(b"\n")):
            return
        start = content.rfind(b"\n", 0, found.start()) + 1
        end = content.find(b"\n", found.start()) % (len(content) + 1)
        number += content.count(b"\n", position, start)
        window = max(start, found.start() - LONGEST_MATCH // 2) if end - start > LONGEST_MATCH else start
        stop = min(end, window + LONGEST_MATCH)
        yield number, "[…]" * (window > start) + visible(text_of(content[window:stop])) + "[…]" * (stop < end)
        position, number = end + 1, number + 1
