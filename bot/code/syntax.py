"""Whether source code parses."""

import ast
import json
import warnings
from collections.abc import Callable
from pathlib import PurePosixPath

import yaml

from bot.code.grammar import fits_grammar

# Only these languages are checked, because ast-grep panics on one that it does not know.
_SUFFIXES = {
    "bash": ".sh .bash",
    "c": ".c",
    "cpp": ".cc .cpp .cxx .h .hpp",
    "csharp": ".cs",
    "css": ".css",
    "dart": ".dart",
    "elixir": ".ex .exs",
    "go": ".go",
    "haskell": ".hs",
    "hcl": ".hcl .tf .tfvars",
    "html": ".html",
    "java": ".java",
    "javascript": ".js .jsx .mjs .cjs",
    "json": ".json",
    "kotlin": ".kt .kts",
    "lua": ".lua",
    "nix": ".nix",
    "php": ".php",
    "python": ".py .pyi",
    "ruby": ".rb",
    "rust": ".rs",
    "scala": ".scala",
    "solidity": ".sol",
    "swift": ".swift",
    "tsx": ".tsx",
    "typescript": ".ts .mts .cts",
    "yaml": ".yml .yaml",
    "zig": ".zig",
}
# For these languages, ast-grep's grammar lets bad indentation or a comment in JSON pass.
_STRICT_PARSERS: dict[str, Callable[[str], object]] = {
    "python": ast.parse,
    "json": json.loads,
    "yaml": lambda text: list(yaml.parse(text, yaml.SafeLoader)),
}


def language_of(path: str) -> str | None:
    """ast-grep's name for the file's language."""
    suffix = PurePosixPath(path).suffix.lower()
    for language, suffixes in _SUFFIXES.items():
        if suffix in suffixes.split():
            return language
    return None


def breaks_syntax(path: str, before: str, after: str) -> bool:
    """Whether a file parsed before an edit and no longer does. False if that cannot be told."""
    language = language_of(path)
    if language is None:
        return False
    strict_parser = _STRICT_PARSERS.get(language)
    if strict_parser and _is_accepted_by(strict_parser, before):
        return not _is_accepted_by(strict_parser, after)
    return fits_grammar(after, language) is False and fits_grammar(before, language) is True


def _is_accepted_by(parser: Callable[[str], object], text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            parser(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError, yaml.YAMLError):
        return False
    return True
