"""Reads a config file as people save it. A mistake is named, and costs only its own key."""

import difflib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from bot.code.source import Source, text_of
from bot.masking import one_line
from bot.review.config.keys import CONFIG_PATHS, Config
from bot.settings import SettingsError

MAX_CONFIG_BYTES = 100_000
MAX_NODES = 10_000  # with aliases written out
MAX_DEPTH = 20
MOST_PROBLEMS = 10
TOO_LARGE = f"is larger than {MAX_CONFIG_BYTES // 1000} kB"
NOT_TEXT = "is not UTF-8 text: save it as UTF-8"


@dataclass(frozen=True)
class ConfigFile:
    config: Config
    problems: list[str] = field(default_factory=list)
    unsafe: bool = False  # what it meant for `fail_on` is unknown, so the check must not pass


class _Unreadable(Exception):
    pass


def read_config(text: str, defaults: Config, name: str = CONFIG_PATHS[0]) -> ConfigFile:
    try:
        entries = _entries(text)
    except _Unreadable as problem:
        return unreadable_config(str(problem), defaults, name)
    values: dict[str, Any] = {}
    problems, unsafe = [], False
    for key, (line, given) in entries.items():
        meant = key if key in Config.model_fields else _nearest(key)
        try:
            values |= _validated(key, meant, given)
        except ValueError as problem:
            problems.append(f"`{name}`, line {line}: {problem}.")
            unsafe = unsafe or meant == "fail_on" or (meant != key and "'fail_on'" in str(given))  # or nested
    return ConfigFile(defaults.model_copy(update=values), problems[:MOST_PROBLEMS], unsafe)


def strict_config(path: Path, setting: str) -> Config:
    """An operator's file. Unlike in a repository's, a mistake in it stops the start."""
    file = read_config(text_of(path.read_bytes()), Config(), setting)
    if file.problems:
        raise SettingsError(file.problems[0].replace("`", "").rsplit(". ", 1)[0])
    return file.config


def config_at(source: Source, commit: str, defaults: Config) -> ConfigFile:
    entries = source.tree(commit).entries
    if not (name := next((name for name in CONFIG_PATHS if name in entries), None)):
        return ConfigFile(defaults)
    if entries[name].size > MAX_CONFIG_BYTES:
        return unreadable_config(TOO_LARGE, defaults, name)
    return read_config(text_of(source.blob(entries[name].blob)), defaults, name)


def unreadable_config(problem: str, defaults: Config, name: str) -> ConfigFile:
    return ConfigFile(defaults, [f"`{name}` {problem}. The defaults apply."], unsafe=True)


def _validated(key: str, meant: str | None, given: list[Any]) -> dict[str, Any]:
    if meant != key:
        hint = f"; did you mean `{meant}`?" if meant else "."
        raise ValueError(f"`{one_line(key, 60).replace('`', '')}` is not a key{hint} It is ignored")
    if any(value != given[0] for value in given):
        raise ValueError(f"`{key}` is given twice, with different values. Its default applies")
    if given[0] is None:
        return {}
    try:
        return {key: getattr(Config.model_validate({key: given[0]}), key)}
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = one_line(".".join(str(part) for part in first["loc"] if isinstance(part, str)), 80)
        message = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
        message = {"missing": "is missing", "extra_forbidden": "is not a key"}.get(first["type"], message)
        raise ValueError(f"`{where}` {message}. The default of `{key}` applies") from None


def _nearest(key: str) -> str | None:
    if key.lower().startswith("fail"):
        return "fail_on"
    return next(iter(difflib.get_close_matches(key[:60].lower(), Config.model_fields, 1, 0.6)), None)


def _entries(text: str) -> dict[str, tuple[int, list[Any]]]:
    """Each top-level key with its line and its values. Scalars stay text, so a branch named `1.10` keeps its name."""
    if len(text.encode(errors="replace")) > MAX_CONFIG_BYTES:
        raise _Unreadable(TOO_LARGE)
    if "\0" in text:
        raise _Unreadable(NOT_TEXT)
    text = "\n".join(line.rstrip() for line in text.split("\n"))  # YAML refuses a tab that nobody can see
    try:
        _refuse_deep_nesting(text)
        documents = [node for node in yaml.compose_all(text, yaml.SafeLoader) if not node.tag.endswith(":null")]
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "end" in str(error.problem) and error.context_mark else error.problem_mark
        hint = " (put a pattern that starts with * in quotes)" if "alias" in f"{error.context} {error.problem}" else ""
        hint += " (put a name that holds [bot] in quotes)" * ("[bot]" in text and "got '['" in str(error.problem))
        line = mark.line + 1 if mark else 1
        raise _Unreadable(f"is not valid YAML at line {line}: {one_line(str(error.problem), 120)}{hint}") from None
    except (yaml.YAMLError, ValueError):
        raise _Unreadable("holds a character that YAML does not allow") from None
    if not documents:
        return {}
    if len(documents) > 1 or not isinstance(documents[0], yaml.MappingNode):
        raise _Unreadable("must be one list of `key: value` lines, with a space after each colon")
    entries: dict[str, tuple[int, list[Any]]] = {}
    nodes_left = [MAX_NODES]
    for key, value in documents[0].value:
        name = str(_plain(key, nodes_left))
        entries.setdefault(name, (key.start_mark.line + 1, []))[1].append(_plain(value, nodes_left))
    return entries


def _refuse_deep_nesting(text: str) -> None:
    depth = 0
    for count, event in enumerate(yaml.parse(text, yaml.SafeLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or count > 2 * MAX_NODES:
            raise _Unreadable("is nested too deeply, or holds too many values")


def _plain(node: yaml.Node, nodes_left: list[int], depth: int = 0) -> Any:
    nodes_left[0] -= 1 + (len(node.value) // 100 if isinstance(node, yaml.ScalarNode) else 0)
    if nodes_left[0] < 0 or depth > MAX_DEPTH:
        raise _Unreadable("holds too many values once its aliases are written out")
    if isinstance(node, yaml.SequenceNode):
        return [each for item in node.value for each in [*_lost_item(item), _plain(item, nodes_left, depth + 1)]]
    if isinstance(node, yaml.MappingNode):
        pairs = [[_plain(item, nodes_left, depth + 1) for item in pair] for pair in node.value]
        return {str(key): value for key, value in pairs}
    if node.tag.startswith("!") and not node.value:  # YAML takes an unquoted !vendor/** for a tag
        return node.tag
    return None if node.tag.endswith(":null") else node.value.encode(errors="replace").decode()


def _lost_item(node: yaml.Node) -> list[str]:
    """In `[!vendor/**, a]`, YAML takes the first item and its comma for the second one's tag."""
    return [node.tag[:-1]] if node.tag.startswith("!") and node.tag.endswith(",") and node.value else []
