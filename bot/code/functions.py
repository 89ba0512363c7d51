"""The functions that hold some lines of a file."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from bot.code.syntax import language_of

if TYPE_CHECKING:
    from ast_grep_py import SgNode

LONGEST_FUNCTION = 200  # lines
LARGEST_PARSED = 1_000_000  # characters
_WITHOUT_FUNCTIONS = (None, "css", "hcl", "html", "json", "nix", "yaml")
_FUNCTION_KINDS = frozenset(  # the grammars' names for them
    """function_definition function_declaration generator_function_declaration function_item method singleton_method
    method_definition method_declaration constructor_declaration init_declaration local_function_statement
    arrow_function function_expression func_literal lambda_expression closure_expression do_block""".split()
)


def has_functions(path: str) -> bool:
    return language_of(path) not in _WITHOUT_FUNCTIONS


def functions_around(path: str, text: str, numbers: Iterable[int]) -> list[range]:
    """The line numbers of each function that holds one of these lines, unless it is too long. In order."""
    language = language_of(path)
    if not language or not has_functions(path) or not text.strip() or len(text) > LARGEST_PARSED:
        return []
    from ast_grep_py import SgRoot  # It is large, so it is loaded on first use.

    wanted = sorted(set(numbers))
    return list(_functions_in(SgRoot(text, language).root(), wanted))


def _functions_in(root: "SgNode", wanted: list[int]) -> Iterable[range]:
    """The outermost that are short enough. Of a function that is too long, a closure in it may still be."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        position = node.range()
        lines = range(position.start.line + 1, position.end.line + 2)
        if len(lines) == 1 or not any(number in lines for number in wanted):
            continue
        if len(lines) <= LONGEST_FUNCTION and node.kind() in _FUNCTION_KINDS:
            yield lines
        else:
            waiting += reversed(node.children())
