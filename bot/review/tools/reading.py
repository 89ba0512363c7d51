"""The four read tools. A path is only ever looked up in a commit's tree, so none can leave the repository."""

import difflib
import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence

from pydantic import BaseModel, ConfigDict, Field

from bot.agent import Tool, ToolError, ToolOutput
from bot.code.change import Change
from bot.code.diff import numbered, visible
from bot.code.globs import Globs
from bot.code.source import MAX_FILE_BYTES, NO_OBJECT, SUBMODULE, SYMLINK, Entry, Side, SourceError, lines_of, text_of
from bot.review.tools.grounding import seen
from bot.review.tools.search import Search

MOST_LINES, MOST_CHARS, LONGEST_LINE, MOST_PATHS = 500, 30_000, 2_000, 300


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ReadFile(Arguments):
    path: str = Field(description="From the repository's root.")
    start_line: int | None = None
    end_line: int | None = None
    side: Side | None = Field(None, description="head (default): after the change. base: before it.")


class ReadDiff(Arguments):
    path: str
    start_line: int | None = Field(None, description="Where to go on after a cut, as the result says.")


class SearchFor(Arguments):
    pattern: str = Field(min_length=1, description="RE2 syntax, matched within a line. Start with (?i) to ignore case.")
    glob: str | None = Field(None, description="Only these files, as in .gitignore: *.py or src/api/")


class ListFiles(Arguments):
    glob: str | None = Field(None, description="As in .gitignore: *.py or src/api/")


class Reader:
    def __init__(self, change: Change) -> None:
        self.change = change
        self._search = Search(change)

    def tools(self, allowed: Sequence[str]) -> list[Tool]:
        tools = [
            Tool(
                "read_file",
                f"Read a file, to see the code around a change or what it calls. Returns up to {MOST_LINES} lines "
                "as `number|text`. In a long file, search first and ask for a range.",
                ReadFile,
                self.read_file,
            ),
            Tool(
                "read_diff",
                "Read a changed file's diff, if your task does not already show it. Returns numbered diff lines.",
                ReadDiff,
                self.read_diff,
            ),
            Tool(
                "search",
                "Search the whole repository after the change, to find callers, definitions and tests. "
                "Returns each matching file's path, then its matching lines as `number|text`.",
                SearchFor,
                lambda given: self._search(given.pattern, given.glob, _globs(given.glob)),
            ),
            Tool(
                "list_files",
                "List paths, to learn the layout or find a file by name. Changed files are marked.",
                ListFiles,
                self.list_files,
            ),
        ]
        return [tool for tool in tools if tool.name in allowed]

    def open(self, path: str, side: Side) -> tuple[str, Entry, list[str]]:
        """A file's path in the change, its entry and its lines. Raises `ToolError`."""
        path = self.known_as(path, side)
        entry = self.change.entry(path, side)
        if not entry:
            raise ToolError(self._why_missing(path, side))
        if entry.mode == SUBMODULE:
            raise ToolError(f"{path} is a submodule at commit {entry.blob}. Its files cannot be read.")
        if entry.size > MAX_FILE_BYTES:
            raise ToolError(f"{path} is larger than {MAX_FILE_BYTES // 1_000_000} MB and cannot be read.")
        try:
            content = self.change.source.blob(entry.blob)
        except SourceError as error:
            raise ToolError(f"{path} could not be fetched: {error}. Try once more, or go on without it.") from None
        if self.change.is_binary(path, content):
            raise ToolError(f"{path} is a binary file of {len(content)} bytes.")
        return path, entry, lines_of(text_of(content))

    def quotable(self, path: str, side: Side) -> tuple[str, Entry, list[str], bool]:
        """As `open`, and whether those are all its lines. The diff stands in for a file that cannot be had."""
        try:
            return *self.open(path, side), True
        except ToolError:
            file = self.change.files.get(path := self.known_as(path, side))
            diff = [line for hunk in (file.hunks if file else []) for line in hunk.lines]
            head, base = {n.new: n.text for n in diff if n.tag != "-"}, {n.old: n.text for n in diff if n.tag != "+"}
            if not (known := head if side == "head" else base):
                raise
            lines = [known.get(number, "") for number in range(1, max(known) + 1)]
            return path, self.change.entry(path, side) or Entry(NO_OBJECT), lines, False

    def known_as(self, path: str, side: Side) -> str:
        if not self.change.entry(path, side):
            path = path.strip().removeprefix("./")
        return self.change.renames.get(path, path) if side == "base" else path

    def read_file(self, given: ReadFile) -> ToolOutput:
        side = given.side or "head"
        path, entry, lines = self.open(given.path, side)
        if not lines:
            return ToolOutput(f"{path} is empty.")
        first = max(1, given.start_line or 1)
        last = min(len(lines), given.end_line) if given.end_line and given.end_line > 0 else len(lines)
        if first > last:
            raise ToolError(f"{path} has lines 1 to {len(lines)}. Ask for a range within them, the lower number first.")
        page = _page(f"{number}|{visible(lines[number - 1])}" for number in range(first, last + 1))
        end = first + len(page) - 1
        kind = (
            " (a symbolic link; this is its target)"
            if entry.mode == SYMLINK
            else " before the change" * (side == "base")
        )
        more = [f"[Cut. Go on with start_line={end + 1}.]"] * (end < last)
        text = "\n".join([f"{path}{kind}, lines {first}-{end} of {len(lines)}", *page, *more])
        return ToolOutput(text, {"shown": [seen(path, side, range(first, end + 1))]})

    def read_diff(self, given: ReadDiff) -> ToolOutput:
        file = self.change.files.get(self.known_as(given.path, "head"))
        file = file or self.change.files.get(self.known_as(given.path, "base"))
        if not file:
            raise ToolError(
                f"{given.path} is not a changed file.{_nearest(given.path, self.change.files)} Try read_file."
            )
        if reason := file.skipped or file.unreadable:
            raise ToolError(f"The diff of {file.path} is not part of the review ({reason}). Try read_file.")
        lines = [line for hunk in file.hunks for line in hunk.lines]
        start = max(1, given.start_line or 1) - 1
        if start >= max(1, len(lines)):
            raise ToolError(
                f"This diff has only {len(lines)} lines. start_line counts the diff's lines, not the file's."
            )
        page = _page(map(numbered, lines[start:]))
        shown, text = lines[start : start + len(page)], [f"{file.path} ({file.description})"]
        for index, line in enumerate(shown):
            text += ["@@"] * (index > 0 and line.new > shown[index - 1].new + 1) + [page[index]]
        if (end := start + len(page)) < len(lines):
            text.append(f"[Cut after {end} of the diff's {len(lines)} lines. Go on with start_line={end + 1}.]")
        head, base = [line.new for line in shown if line.tag != "-"], [line.old for line in shown if line.tag != "+"]
        return ToolOutput("\n".join(text), {"shown": [seen(file.path, "head", head), seen(file.path, "base", base)]})

    def list_files(self, given: ListFiles) -> str:
        globs, tree, changed = _globs(given.glob), self.change.trees["head"], self.change.files
        paths = sorted(path for path in {*tree.entries, *changed} if globs is None or path in globs)
        shared = posixpath.commonpath(paths).count("/") + bool(posixpath.commonpath(paths)) if paths else 0
        if len(paths) > MOST_PATHS:
            folders = Counter("/".join(p.split("/")[: shared + 1]) for p in paths if p.count("/") > shared)
            loose = [path for path in paths if path.count("/") <= shared]
            rows = [f"{folder}/ ({count} files)" for folder, count in folders.items()][:MOST_PATHS]
            rows += [*loose[:MOST_PATHS], f"[{len(paths)} files are too many to list. Narrow the glob.]"]
        else:
            rows = [f"{path} ({changed[path].description})" if path in changed else path for path in paths]
        rows += ["[The repository is too large to list whole, so some files are missing.]"] * tree.truncated
        return "\n".join(rows) or "No file matches. A glob with a slash in it starts at the root; try **/ in front."

    def _why_missing(self, path: str, side: Side) -> str:
        tree, other = self.change.trees[side], "base" if side == "head" else "head"
        if path.startswith(("/", "~")) or ".." in path.split("/"):
            return "Only the repository can be read. Give a path from its root, without `..`."
        if path in self.change.renames:
            return f"This change renames {path} to {self.change.renames[path]}."
        if path in self.change.files and self.change.files[path].status == ("removed" if side == "head" else "added"):
            return f'This change {"removes" if side == "head" else "adds"} {path}. Use side="{other}".'
        if any(known.startswith(f"{path.rstrip('/')}/") for known in tree.entries):
            return f"{path} is a folder. Use list_files."
        if tree.truncated:
            return f"{path} is not in the part of this very large repository that could be listed."
        return f"There is no file {path}.{_nearest(path, tree.entries)} Use list_files or search to find it."


def _globs(glob: str | None) -> Globs | None:
    try:
        return Globs([glob.strip()]) if glob and glob.strip() not in ("", ".", "./", "/") else None
    except ValueError as error:
        raise ToolError(f"The glob {error}. Try one like *.py or src/api/") from None


def _page(lines: Iterable[str]) -> list[str]:
    page: list[str] = []
    size = 0
    for line in lines:
        if len(line) > LONGEST_LINE:
            line = f"{line[:LONGEST_LINE]}[Cut: {len(line) - LONGEST_LINE} more characters. search shows any part.]"
        size += len(line)
        if len(page) == MOST_LINES or size > MOST_CHARS:
            break
        page.append(line)
    return page


def _nearest(path: str, known: Iterable[str]) -> str:
    name = posixpath.basename(path)[:200]
    alike = [other for other in known if posixpath.basename(other)[:3] == name[:3]][:2000]
    same_name = [other for other in alike if posixpath.basename(other) == name]
    close = same_name[:3] or difflib.get_close_matches(path[:400], alike, 3, 0.7)
    return f" Did you mean {' or '.join(close)}?" if close else ""
