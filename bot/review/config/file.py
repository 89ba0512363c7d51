"""Reads a config file as people save it. A mistake is named, and costs only its own value."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bot.code.source import Source, text_of
from bot.review.config.keys import CONFIG_PATHS, PATTERN_KEYS, Config
from bot.review.config.validation import Problem, validate
from bot.review.config.yaml_entries import UnreadableFile, read_entries
from bot.settings import SettingsError

MAX_CONFIG_BYTES = 100_000
MOST_PROBLEMS = 10
TOO_LARGE = f"is larger than {MAX_CONFIG_BYTES // 1000} kB"
NOT_TEXT = "is not UTF-8 text: save it as UTF-8"


@dataclass(frozen=True)
class ConfigFile:
    config: Config
    problems: list[str] = field(default_factory=list)
    unsafe: bool = False  # What the file meant for `fail_on` is unknown, so the check must not pass.


@dataclass(frozen=True)
class _Contents:
    """What a file says: the values that are valid, and the problems with the rest."""

    values: dict[str, Any] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def laid_over(self, defaults: Config, file_name: str) -> ConfigFile:
        return ConfigFile(
            config=defaults.model_copy(update=self.values),
            problems=[problem.as_note(file_name) for problem in self.problems[:MOST_PROBLEMS]],
            unsafe=any(problem.leaves_fail_on_in_doubt for problem in self.problems),
        )


def read_config(text: str, defaults: Config, name: str = CONFIG_PATHS[0]) -> ConfigFile:
    return _read(text).laid_over(defaults, name)


def strict_config(path: Path, setting: str) -> Config:
    """An operator's file. Unlike in a repository's, a mistake in it stops the start."""
    contents = _read(text_of(path.read_bytes()))
    if contents.problems:
        raise SettingsError(contents.problems[0].as_error(setting))
    return contents.laid_over(Config(), setting).config


def config_at(source: Source, commit: str, defaults: Config) -> ConfigFile:
    """The repository's config at this commit, or the defaults if it has none."""
    files = source.tree(commit).entries
    for name in CONFIG_PATHS:
        if name not in files:
            continue
        if files[name].size > MAX_CONFIG_BYTES:
            return unreadable_config(TOO_LARGE, defaults, name)
        return read_config(text_of(source.blob(files[name].blob)), defaults, name)
    return ConfigFile(defaults)


def unreadable_config(problem: str, defaults: Config, name: str) -> ConfigFile:
    return _unreadable(problem).laid_over(defaults, name)


def _unreadable(mistake: str) -> _Contents:
    problem = Problem(mistake=mistake, consequence="The defaults apply", leaves_fail_on_in_doubt=True)
    return _Contents(problems=[problem])


def _read(text: str) -> _Contents:
    if len(text.encode(errors="replace")) > MAX_CONFIG_BYTES:
        return _unreadable(TOO_LARGE)
    if "\0" in text:
        return _unreadable(NOT_TEXT)
    try:
        entries = read_entries(text, PATTERN_KEYS)
    except UnreadableFile as error:
        return _unreadable(str(error))
    return _Contents(*validate(entries))
