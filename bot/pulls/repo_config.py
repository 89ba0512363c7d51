"""The repository's config. The base branch's version counts; a version that the change brings is only checked."""

from dataclasses import replace

from bot.code.source import Source
from bot.pulls.forge import BaseBranch
from bot.review.config.file import (
    MAX_CONFIG_BYTES,
    NOT_TEXT,
    TOO_LARGE,
    ConfigFile,
    config_at,
    read_config,
    unreadable_config,
)
from bot.review.config.keys import CONFIG_PATHS, Config


def config_on(branch: BaseBranch, defaults: Config) -> ConfigFile:
    if not branch.config_files:
        return ConfigFile(defaults)
    stored, *ignored = branch.config_files
    if stored.size > MAX_CONFIG_BYTES:
        file = unreadable_config(TOO_LARGE, defaults, stored.path)
    elif stored.text is None:
        file = unreadable_config(NOT_TEXT, defaults, stored.path)
    else:
        file = read_config(stored.text, defaults, stored.path)
    twins = [f"`{twin.path}` is ignored, since `{stored.path}` exists." for twin in ignored]
    return replace(file, problems=file.problems + twins)


def check_proposed(source: Source, file: ConfigFile) -> ConfigFile:
    """Adds the mistakes of the version that this change brings. A change that mends the file lifts its block."""
    changed = {path for touched in source.compare().files for path in (touched.path, touched.old_path)}
    if changed.isdisjoint(CONFIG_PATHS):
        return file
    proposed = config_at(source, source.head, Config())
    problems = [f"On the base branch: {problem}" for problem in file.problems]
    problems += [f"In this pull request, once merged: {problem}" for problem in proposed.problems]
    return ConfigFile(file.config, problems, unsafe=file.unsafe and proposed.unsafe)
