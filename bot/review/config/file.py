"""Reads a config file as people save it. A mistake is named, and costs only its own key."""

import difflib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bot.code.source import Source, text_of
from bot.masking import one_line
from bot.review.config.keys import CONFIG_PATHS, Config
from bot.review.config.yaml_entries import Entry, UnreadableFile, read_entries
from bot.settings import SettingsError, requirement_of

MAX_CONFIG_BYTES = 100_000
MOST_PROBLEMS = 10
LONGEST_KEY = 60  # A longer one is cut before it is shown or compared.
TOO_LARGE = f"is larger than {MAX_CONFIG_BYTES // 1000} kB"
NOT_TEXT = "is not UTF-8 text: save it as UTF-8"


@dataclass(frozen=True)
class ConfigFile:
    config: Config
    problems: list[str] = field(default_factory=list)
    unsafe: bool = False  # What the file meant for `fail_on` is unknown, so the check must not pass.


@dataclass(frozen=True, kw_only=True)
class _Problem:
    """One mistake in a file."""

    mistake: str
    consequence: str
    line: int | None = None  # It is None if the mistake concerns the whole file.
    suggested_key: str | None = None
    leaves_fail_on_in_doubt: bool

    def as_note(self, file_name: str) -> str:
        """The words for a review that goes on in spite of the mistake."""
        if self.suggested_key:
            return f"{self._statement(file_name)}; did you mean `{self.suggested_key}`? {self.consequence}."
        return f"{self._statement(file_name)}. {self.consequence}."

    def as_error(self, file_name: str) -> str:
        """The words for a terminal, without Markdown, when the mistake stops the start."""
        markdown = self.as_note(file_name) if self.suggested_key else self._statement(file_name)
        return markdown.replace("`", "")

    def _statement(self, file_name: str) -> str:
        if self.line is None:
            return f"`{file_name}` {self.mistake}"
        return f"`{file_name}`, line {self.line}: {self.mistake}"


@dataclass(frozen=True)
class _Contents:
    """What a file says: the values that are valid, and the problems with the rest."""

    values: dict[str, Any] = field(default_factory=dict)
    problems: list[_Problem] = field(default_factory=list)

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
    problem = _Problem(mistake=mistake, consequence="The defaults apply", leaves_fail_on_in_doubt=True)
    return _Contents(problems=[problem])


def _read(text: str) -> _Contents:
    if len(text.encode(errors="replace")) > MAX_CONFIG_BYTES:
        return _unreadable(TOO_LARGE)
    if "\0" in text:
        return _unreadable(NOT_TEXT)
    try:
        entries = read_entries(text)
    except UnreadableFile as error:
        return _unreadable(str(error))
    return _validate(entries)


def _validate(entries: list[Entry]) -> _Contents:
    """Each key is validated alone, so that a mistake in one cannot cost another. An empty value is left out."""
    values = {}
    problems = []
    for entry in entries:
        value = entry.values[0]
        if entry.key not in Config.model_fields:
            problems.append(_unknown_key(entry))
        elif any(other != value for other in entry.values):
            problems.append(_repeated_key(entry))
        elif value is not None:
            try:
                validated = Config.model_validate({entry.key: value})
            except ValidationError as error:
                problems.append(_invalid_value(entry, error))
            else:
                values[entry.key] = getattr(validated, entry.key)
    return _Contents(values, problems)


def _unknown_key(entry: Entry) -> _Problem:
    shown_key = one_line(entry.key, LONGEST_KEY).replace("`", "")
    suggested_key = _nearest_key(entry.key)
    has_nested_fail_on = "'fail_on'" in repr(entry.values)
    return _Problem(
        mistake=f"`{shown_key}` is not a key",
        consequence="It is ignored",
        line=entry.line,
        suggested_key=suggested_key,
        leaves_fail_on_in_doubt=suggested_key == "fail_on" or has_nested_fail_on,
    )


def _repeated_key(entry: Entry) -> _Problem:
    return _Problem(
        mistake=f"`{entry.key}` is given twice, with different values",
        consequence="Its default applies",
        line=entry.line,
        leaves_fail_on_in_doubt=entry.key == "fail_on",
    )


def _invalid_value(entry: Entry, error: ValidationError) -> _Problem:
    first = error.errors(include_input=False)[0]
    keys = [part for part in first["loc"] if isinstance(part, str)]  # The other parts are positions in lists.
    place = one_line(".".join(keys), 80)
    if first["type"] == "missing":
        complaint = "is missing"
    elif first["type"] == "extra_forbidden":
        complaint = "is not a key"
    else:
        complaint = requirement_of(first["msg"])
    return _Problem(
        mistake=f"`{place}` {complaint}",
        consequence=f"The default of `{entry.key}` applies",
        line=entry.line,
        leaves_fail_on_in_doubt=entry.key == "fail_on",
    )


def _nearest_key(typed: str) -> str | None:
    if typed.lower().startswith("fail"):
        return "fail_on"
    matches = difflib.get_close_matches(typed[:LONGEST_KEY].lower(), Config.model_fields, n=1, cutoff=0.6)
    return matches[0] if matches else None
