"""The repository's config: the base branch's version counts, and a version that the PR brings is only checked."""

from dataclasses import dataclass

from bot.code.source import Source
from bot.github.api import Api, Json
from bot.github.pull import Pull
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

_BLOB = "{ ... on Blob { text byteSize } }"
_QUERY = f"""query($owner: String!, $name: String!, $tip: String!, $yml: String!, $yaml: String!) {{
    repository(owner: $owner, name: $name) {{
        tip: object(expression: $tip) {{ oid }}
        yml: object(expression: $yml) {_BLOB}
        yaml: object(expression: $yaml) {_BLOB}
    }}
}}"""


@dataclass(frozen=True)
class BaseBranch:
    tip: str
    file: ConfigFile


def read_base_branch(api: Api, pull: Pull, defaults: Config) -> BaseBranch:
    found = _query(api, pull, f"refs/heads/{pull.base_branch}")  # in full, or a tag of the same name would win
    found = found if found["tip"] else _query(api, pull, pull.base)
    files = [(name, blob) for name, blob in zip(CONFIG_PATHS, (found["yml"], found["yaml"]), strict=True) if blob]
    file = ConfigFile(defaults)
    if files:
        name, blob = files[0]
        if blob["byteSize"] > MAX_CONFIG_BYTES or blob["text"] is None:
            file = unreadable_config(TOO_LARGE if blob["byteSize"] > MAX_CONFIG_BYTES else NOT_TEXT, defaults, name)
        else:
            file = read_config(blob["text"], defaults, name)
        file.problems.extend([f"`{CONFIG_PATHS[1]}` is ignored, since `{name}` exists."] * (len(files) > 1))
    return BaseBranch(found["tip"]["oid"] if found["tip"] else pull.base, file)


def check_proposed(source: Source, file: ConfigFile) -> ConfigFile:
    """Adds the mistakes of the version that this change brings. A change that mends the file lifts its block."""
    if not any({touched.path, touched.old_path} & set(CONFIG_PATHS) for touched in source.compare().files):
        return file
    proposed = config_at(source, source.head, Config())
    problems = [f"On the base branch: {problem}" for problem in file.problems]
    problems += [f"In this pull request, once merged: {problem}" for problem in proposed.problems]
    return ConfigFile(file.config, problems, file.unsafe and proposed.unsafe)


def _query(api: Api, pull: Pull, revision: str) -> Json:
    owner, name = pull.repo.split("/")
    yml, yaml = (f"{revision}:{path}" for path in CONFIG_PATHS)
    return dict(api.graphql(_QUERY, owner=owner, name=name, tip=revision, yml=yml, yaml=yaml)["repository"])
