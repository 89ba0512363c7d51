"""Reads a config file as people save it, and lays it over the layers above. A mistake costs only its own value.

The layers are the operator's `CHECKREIN_DEFAULT_CONFIG`, the owner's policy, and last the repository's own file.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bot.code.source import Source, text_of
from bot.review.config.keys import CONFIG_PATHS, PATTERN_KEYS, Config
from bot.review.config.locks import allowed_value, is_granted
from bot.review.config.validation import Problem, validate
from bot.review.config.yaml_entries import UnreadableFile, read_entries
from bot.settings import SettingsError

MAX_CONFIG_BYTES = 100_000
MOST_PROBLEMS = 10
TOO_LARGE = f"is larger than {MAX_CONFIG_BYTES // 1000} kB"
NOT_TEXT = "is not UTF-8 text: save it as UTF-8"
OPERATORS_FILE = "CHECKREIN_DEFAULT_CONFIG"


@dataclass(frozen=True)
class ConfigFile:
    """What a file and the layers above it come to."""

    config: Config = field(default_factory=Config)
    problems: list[str] = field(default_factory=list)
    gate_is_unknown: bool = False  # What some layer meant for `fail_on` is unknown, so the check must not pass.
    origins: dict[str, str] = field(default_factory=dict)  # For each key that is set, the name of its layer.


@dataclass(frozen=True)
class _Contents:
    """What a file says: the values that are valid, and the problems with the rest."""

    values: dict[str, Any] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def laid_over(self, upper: ConfigFile, file_name: str) -> ConfigFile:
        notes = [problem.as_note(file_name) for problem in self.problems[:MOST_PROBLEMS]]
        values = {}
        origins = dict(upper.origins)
        for key, wanted in self.values.items():
            if key == "locked" and file_name in CONFIG_PATHS:
                notes.append(f"`{file_name}`: `locked` is ignored, since only a layer above a repository can lock.")
                continue
            values[key] = allowed_value(key, wanted, upper.config)
            if not is_granted(key, wanted, values[key]):
                notes.append(f"`{file_name}` may only tighten `{key}`, since `{upper.origins['locked']}` locks it.")
            if values[key] == wanted:
                origins[key] = file_name
            elif values[key] != getattr(upper.config, key):
                origins[key] = " and ".join(filter(None, [upper.origins.get(key), file_name]))
        return ConfigFile(
            config=upper.config.model_copy(update=values),
            problems=upper.problems + notes,
            gate_is_unknown=upper.gate_is_unknown or any(problem.leaves_gate_unknown for problem in self.problems),
            origins=origins,
        )


def read_config(text: str, upper: ConfigFile, name: str = CONFIG_PATHS[0]) -> ConfigFile:
    return _read(text).laid_over(upper, name)


def strict_config(path: Path, setting: str) -> ConfigFile:
    """An operator's file. Unlike in a repository's, a mistake in it stops the start."""
    contents = _read(text_of(path.read_bytes()))
    if contents.problems:
        raise SettingsError(contents.problems[0].as_error(setting))
    return contents.laid_over(ConfigFile(), setting)


def config_at(source: Source, commit: str, upper: ConfigFile) -> ConfigFile:
    """The repository's config at this commit."""
    files = source.tree(commit).entries
    for name in CONFIG_PATHS:
        if name not in files:
            continue
        if files[name].size > MAX_CONFIG_BYTES:
            return unreadable_config(TOO_LARGE, upper, name)
        return read_config(text_of(source.blob(files[name].blob)), upper, name)
    return upper


def unreadable_config(problem: str, upper: ConfigFile, name: str) -> ConfigFile:
    return _unreadable(problem).laid_over(upper, name)


def _unreadable(mistake: str) -> _Contents:
    problem = Problem(mistake=mistake, consequence="The defaults apply", leaves_gate_unknown=True)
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
