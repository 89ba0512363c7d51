"""Whether source code parses."""

import ast
import json
import warnings
from collections.abc import Callable
from pathlib import PurePosixPath

import yaml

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
    """Whether a file parsed before an edit and no longer does. False if its language is unknown."""
    language = language_of(path)
    if language is None:
        return False
    strict_parser = _STRICT_PARSERS.get(language)
    if strict_parser and _is_accepted_by(strict_parser, before):
        return not _is_accepted_by(strict_parser, after)
    return not _fits_grammar(after, language) and _fits_grammar(before, language)


def _is_accepted_by(parser: Callable[[str], object], text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            parser(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError, yaml.YAMLError):
        return False
    return True


def _fits_grammar(text: str, language: str) -> bool:
    from ast_grep_py import SgRoot  # It takes 45 MB, so it is loaded on first use.

    if not text.strip():
        return True
    waiting = [SgRoot(text, language).root()]
    while waiting:
        node = waiting.pop()
        if node.kind() == "ERROR":
            return False
        children = node.children()
        # To get past a missing token, the parser makes up an empty one. Only a text node may really be empty.
        may_be_empty = "content" in node.kind() or node.kind() == "raw_text"
        if not children and not node.text() and not may_be_empty:
            return False
        waiting += children
    return True
