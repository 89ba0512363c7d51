"""The rule files and attributes of the base branch. None is needed for the review to run."""

import logging
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from bot.code.source import MAX_FILE_BYTES, SYMLINK, WORTH_PRELOADING, Entry, Source, SourceError, text_of
from bot.concurrency import parallel_map
from bot.review.config.keys import Config
from bot.review.context import Passage

RULE_FILES = ("REVIEW.md", "AGENTS.md", "CLAUDE.md")
COPILOT_RULES = ".github/copilot-instructions.md"
ATTRIBUTES_FILE = ".gitattributes"
MOST_BASE_FILES = 500
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BaseFiles:
    """The texts of the base branch's files, by path. A pull request's own versions of them have no say."""

    rules: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)

    def general_rules(self, config: Config) -> list[Passage]:
        """The rules that hold for the whole repository."""
        passages = []
        if config.instructions:
            passages.append(Passage("checkrein.yml", config.instructions))
        for path, text in self.rules.items():
            if _is_general(path):
                passages.append(Passage(path, text))
        return passages

    def rules_for(self, paths: Sequence[str], config: Config) -> list[Passage]:
        """The rules that hold for any of these paths, on top of the general ones."""
        passages = []
        for entry in config.path_instructions:
            if entry.instructions and any(map(entry.matches, paths)):
                passages.append(Passage(f"checkrein.yml, for {', '.join(entry.path)}", entry.instructions))
        folders = _folders_above(paths)
        for path, text in self.rules.items():
            if not _is_general(path) and posixpath.dirname(path) in folders:
                passages.append(Passage(path, text))
        return passages


def read_base_files(source: Source, tip: str, changed: Sequence[str]) -> BaseFiles:
    """Reads the files that bear on the changed paths. One that cannot be read is left out."""
    try:
        entries = source.tree(tip).entries
    except SourceError as error:
        log.warning("going on without the base branch's rules: %s", error)
        return BaseFiles()
    paths = [path for path in _possible_paths(changed) if path in entries][:MOST_BASE_FILES]
    if len(paths) > WORTH_PRELOADING:
        source.preload(tip)
    texts = parallel_map(lambda path: _read_text(source, entries, path), paths)

    rules: dict[str, str] = {}
    attributes: dict[str, str] = {}
    for path, text in zip(paths, texts, strict=True):
        if path.endswith(ATTRIBUTES_FILE):
            attributes[path] = text
        elif text.strip() and not _repeats_a_rule(path, text, rules):
            rules[path] = text
    return BaseFiles(rules, attributes)


def _possible_paths(changed: Sequence[str]) -> list[str]:
    """Where rules and attributes for the changed paths could be, from the root downwards."""
    paths = [COPILOT_RULES]
    for folder in sorted(_folders_above(changed), key=lambda folder: (_depth(folder), folder)):
        for name in (*RULE_FILES, ATTRIBUTES_FILE):
            paths.append(posixpath.join(folder, name))
    return paths


def _read_text(source: Source, entries: dict[str, Entry], path: str) -> str:
    """The file's text, through at most one symbolic link. It is empty if the file cannot be read."""
    entry = entries[path]
    try:
        if entry.mode == SYMLINK:
            target = posixpath.join(posixpath.dirname(path), text_of(source.blob(entry.blob)))
            entry = entries.get(posixpath.normpath(target), entry)
        if entry.mode == SYMLINK or entry.size > MAX_FILE_BYTES:
            return ""
        text = text_of(source.blob(entry.blob))
    except SourceError as error:
        log.warning("going on without %s: %s", path, error)
        return ""
    return text.replace("\r\n", "\n")


def _repeats_a_rule(path: str, text: str, rules: dict[str, str]) -> bool:
    """Whether a general rule file, or one in the same folder, has this text. CLAUDE.md often copies AGENTS.md."""
    folder = posixpath.dirname(path)
    same_text = [other for other, other_text in rules.items() if other_text == text]
    return any(_is_general(other) or posixpath.dirname(other) == folder for other in same_text)


def _is_general(path: str) -> bool:
    return "/" not in path or path == COPILOT_RULES


def _folders_above(paths: Iterable[str]) -> set[str]:
    """For `a/b/c.py`, these are `a/b`, `a` and the root, which is the empty string."""
    folders = {""}
    for path in paths:
        while "/" in path:
            path = path.rpartition("/")[0]
            folders.add(path)
    return folders


def _depth(folder: str) -> int:
    return folder.count("/") + 1 if folder else 0
