"""Questions about a text's syntax tree, answered by ast-grep within a time limit.

While ast-grep parses, every thread of the process stands still, and some texts take it minutes: 60,000 lines of Python
comments do. So all but the shortest texts go to a child process. That runs this file as a script, so the file imports
nothing of `bot`.
"""

import json
import logging
import signal
import subprocess
import sys
from typing import Any

LONGEST_IN_PROCESS = 500  # characters. The time can grow with the cube of the length.
CHILD_CPU_SECONDS = 5  # Time on the clock would give other answers on a busy machine.
LONGEST_WAIT = 120  # seconds
_FUNCTION_KINDS = frozenset(  # the grammars' names for them
    """function_definition function_declaration generator_function_declaration function_item method singleton_method
    method_definition method_declaration constructor_declaration init_declaration local_function_statement
    arrow_function function_expression func_literal lambda_expression closure_expression do_block""".split()
)
log = logging.getLogger(__name__)


def fits_grammar(text: str, language: str) -> bool | None:
    """None if it took too long to tell."""
    answer: bool | None = _ask("fits", text, language=language)
    return answer


def outermost_functions(text: str, language: str, *, around: list[int], longest: int) -> list[range]:
    """The lines of those that hold a line of `around`, in order. Empty if it took too long to tell.

    Of a function with more than `longest` lines, a closure in it may still count.
    """
    found = _ask("functions", text, language=language, around=around, longest=longest)
    return [range(first, last + 1) for first, last in found or []]


def _ask(question: str, text: str, **arguments: Any) -> Any:
    if len(text) <= LONGEST_IN_PROCESS:
        return _ANSWERS[question](text, **arguments)
    command = [sys.executable, "-P", __file__]  # With -P, no module of this folder hides one of Python's.
    asked = json.dumps([question, text, arguments, CHILD_CPU_SECONDS])
    try:
        child = subprocess.run(command, input=asked, capture_output=True, text=True, timeout=LONGEST_WAIT, check=True)
    except (subprocess.SubprocessError, OSError) as error:
        log.warning("a text of %d characters could not be parsed in time: %s", len(text), error)
        return None
    return json.loads(child.stdout)


def _root(text: str, language: str) -> Any:
    from ast_grep_py import SgRoot  # It is large, so it is loaded on first use.

    well_formed = text.encode(errors="replace").decode()  # A model's suggestion can hold a lone surrogate.
    return SgRoot(well_formed, language).root()


def _fits(text: str, *, language: str) -> bool:
    if not text.strip():
        return True
    waiting = [_root(text, language)]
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


def _functions(text: str, *, language: str, around: list[int], longest: int) -> list[tuple[int, int]]:
    """Each one's first and last line."""
    found = []
    waiting = [_root(text, language)]
    while waiting:
        node = waiting.pop()
        position = node.range()
        lines = range(position.start.line + 1, position.end.line + 2)
        if len(lines) == 1 or not any(number in lines for number in around):
            continue
        if len(lines) <= longest and node.kind() in _FUNCTION_KINDS:
            found.append((lines[0], lines[-1]))
        else:
            waiting += reversed(node.children())
    return found


_ANSWERS: dict[str, Any] = {"fits": _fits, "functions": _functions}


def _answer_as_a_child() -> None:
    question, text, arguments, cpu_seconds = json.load(sys.stdin)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)  # Its signal ends the process, even in the middle of a parse.
    json.dump(_ANSWERS[question](text, **arguments), sys.stdout)


if __name__ == "__main__":
    _answer_as_a_child()
