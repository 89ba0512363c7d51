"""A suggestion is one-click only where applying it blindly cannot do harm that a glance would miss."""

import ast
import json
import warnings
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

import yaml

from bot.review.findings.finding import squeezed

LONGEST_TICKS = 32  # backticks in a row that a fence can hold: GitHub gives up on a much longer delimiter

# An allow-list: ast-grep panics on a language that it does not know.
_LANGUAGES = {
    suffix: language
    for language, suffixes in {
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
    }.items()
    for suffix in suffixes.split()
}
# Their grammars alone let bad indentation or a comment in JSON pass.
_STRICT_PARSERS: dict[str, Callable[[str], object]] = {
    "python": ast.parse,
    "json": json.loads,
    "yaml": lambda text: list(yaml.parse(text, yaml.SafeLoader)),
}


def is_one_click(path: str, lines: Sequence[str], first: int, last: int, quote: str, suggestion: str) -> bool:
    old, new = list(lines[first - 1 : last]), suggestion.split("\n") if suggestion else []
    replaces_the_quote = _solid(old) == _solid(quote.split("\n")) and old != new
    # GitHub writes a suggestion as UTF-8 lines that end in a line feed, which would mix endings or encodings.
    keeps_the_bytes = not any(character in line for line in old + new for character in "\r\0\ufffd\ufeff")
    fits_a_fence = "`" * (LONGEST_TICKS + 1) not in suggestion
    if not (replaces_the_quote and keeps_the_bytes and fits_a_fence and _keeps_indentation(lines, old, new)):
        return False
    language = _LANGUAGES.get(PurePosixPath(path).suffix.lower())
    before, after = "\n".join([*lines, ""]), "\n".join([*lines[: first - 1], *new, *lines[last:], ""])
    if (parser := _STRICT_PARSERS.get(language or "")) and _passes(parser, before):
        return _passes(parser, after)
    return not language or _parses(after, language) or not _parses(before, language)


def _solid(lines: Sequence[str]) -> list[str]:
    return [text for text in map(squeezed, lines) if text]


def _keeps_indentation(file: Sequence[str], old: Sequence[str], new: Sequence[str]) -> bool:
    def indents(lines: Sequence[str]) -> list[str]:
        return [line[: len(line) - len(line.lstrip(" \t"))] for line in lines if line.strip()]

    used = set("".join(indents(file)))
    same_start = not indents(new) or indents(new)[:1] == indents(old)[:1]
    return same_start and (not used or set("".join(indents(new))) <= used)


def _passes(parser: Callable[[str], object], text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            parser(text.removeprefix("\ufeff"))
    except (SyntaxError, ValueError, RecursionError, MemoryError, yaml.YAMLError):
        return False
    return True


def _parses(text: str, language: str) -> bool:
    from ast_grep_py import SgRoot  # 45 MB, so only on first use

    waiting = [SgRoot(text, language).root()] if text.strip() else []
    while waiting:
        node = waiting.pop()
        children = node.children()
        is_missing = not children and not node.text()  # a token that the parser made up to go on
        if node.kind() == "ERROR" or (is_missing and "content" not in node.kind() and node.kind() != "raw_text"):
            return False
        waiting += children
    return True
