"""The repository's config. The base branch's version counts; a version that the change brings is only checked."""

from collections.abc import Sequence
from dataclasses import replace

from bot.code.source import Source
from bot.pulls.forge import StoredFile
from bot.review.config.file import (
    MAX_CONFIG_BYTES,
    NOT_TEXT,
    TOO_LARGE,
    ConfigFile,
    config_at,
    read_config,
    unreadable_config,
)
from bot.review.config.keys import CONFIG_PATHS


def layer_of(files: Sequence[StoredFile], upper: ConfigFile) -> ConfigFile:
    """`files` are the spellings of one layer's file that exist. The first counts."""
    if not files:
        return upper
    stored, *ignored = files
    if stored.size > MAX_CONFIG_BYTES:
        file = unreadable_config(TOO_LARGE, upper, stored.path)
    elif stored.text is None:
        file = unreadable_config(NOT_TEXT, upper, stored.path)
    else:
        file = read_config(stored.text, upper, stored.path)
    twins = [f"`{twin.path}` is ignored, since `{stored.path}` exists." for twin in ignored]
    return replace(file, problems=file.problems + twins)


def check_proposed(source: Source, file: ConfigFile, upper: ConfigFile) -> ConfigFile:
    """Adds the mistakes of the version that this change brings.

    A change that mends the file lifts its block, but not that of a layer above it.
    """
    if source.compare().paths.isdisjoint(CONFIG_PATHS):
        return file
    proposed = config_at(source, source.head, upper)
    inherited = len(upper.problems)
    problems = upper.problems + [f"On the base branch: {problem}" for problem in file.problems[inherited:]]
    problems += [f"In this pull request, once merged: {problem}" for problem in proposed.problems[inherited:]]
    return replace(file, problems=problems, gate_is_unknown=file.gate_is_unknown and proposed.gate_is_unknown)
