"""The rule files and attributes of the base branch. None is needed for the review to run."""

import logging
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from bot.code.globs import Globs
from bot.code.source import MAX_FILE_BYTES, SYMLINK, WORTH_PRELOADING, Source, SourceError, text_of
from bot.concurrency import parallel_map
from bot.review.config.keys import Config
from bot.review.context import Passage

RULE_FILES = ("REVIEW.md", "AGENTS.md", "CLAUDE.md")
COPILOT_RULES = ".github/copilot-instructions.md"
MOST_BASE_FILES = 500
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BaseFiles:
    """Rules and attributes as the base branch has them: the PR's own versions have no say."""

    rules: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)

    def general_rules(self, config: Config) -> list[Passage]:
        rules = [Passage("checkrein.yml", config.instructions)] * bool(config.instructions)
        return rules + [Passage(path, text) for path, text in self.rules.items() if _is_general(path)]

    def rules_for(self, paths: Sequence[str], config: Config) -> list[Passage]:
        folders = _folders(paths)
        rules = [
            Passage(f"checkrein.yml, for {', '.join(entry.path)}", entry.instructions)
            for entry in config.path_instructions
            if any(map(Globs(entry.path).verdict, paths))
        ]
        local = [path for path in self.rules if not _is_general(path) and posixpath.dirname(path) in folders]
        return rules + [Passage(path, self.rules[path]) for path in local]


def read_base_files(source: Source, tip: str, changed: Sequence[str]) -> BaseFiles:
    try:
        entries = source.tree(tip).entries
    except SourceError as error:
        log.warning("going on without the base branch's rules: %s", error)
        return BaseFiles()
    folders = sorted(_folders(changed), key=lambda folder: (folder.count("/") + bool(folder), folder))
    wanted = [COPILOT_RULES, *(posixpath.join(f, name) for f in folders for name in (*RULE_FILES, ".gitattributes"))]
    present = [path for path in wanted if path in entries][:MOST_BASE_FILES]
    if len(present) > WORTH_PRELOADING:
        source.preload(tip)

    def read(path: str) -> str:
        try:
            entry = entries[path]
            if entry.mode == SYMLINK:
                target = posixpath.join(posixpath.dirname(path), text_of(source.blob(entry.blob)))
                entry = entries.get(posixpath.normpath(target), entry)
            is_readable = entry.mode != SYMLINK and entry.size <= MAX_FILE_BYTES
            return text_of(source.blob(entry.blob)).removeprefix("\ufeff").replace("\r\n", "\n") if is_readable else ""
        except SourceError as error:
            log.warning("going on without %s: %s", path, error)
            return ""

    files = BaseFiles()
    for path, text in zip(present, parallel_map(read, present), strict=True):
        twins = (
            other for other in files.rules if _is_general(other) or posixpath.dirname(other) == posixpath.dirname(path)
        )
        if path.endswith(".gitattributes"):
            files.attributes[path] = text
        elif text.strip() and text not in map(files.rules.get, twins):
            files.rules[path] = text
    return files


def _is_general(path: str) -> bool:
    return "/" not in path or path == COPILOT_RULES


def _folders(paths: Iterable[str]) -> set[str]:
    return {""} | {path[:index] for path in paths for index, character in enumerate(path) if character == "/"}
