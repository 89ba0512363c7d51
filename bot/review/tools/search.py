"""The `search` tool: how many matches the model gets, and in which words. `bot.code.search` finds them."""

import itertools
import threading

from bot.agent import ToolError, ToolOutput
from bot.code.change import Change
from bot.code.globs import Globs
from bot.code.search import CodeSearch, Match, Pattern, PatternError, SearchResult
from bot.review.tools.grounding import seen
from bot.review.tools.paths import globs_of

MOST_MATCHES = 80
MOST_IN_A_FILE = 20  # This holds only if several files match.


class SearchTool:
    """One for a whole review, so that a pattern that several parts try runs only once."""

    def __init__(self, change: Change) -> None:
        self._change = change
        self._code = CodeSearch(change)
        self._lock = threading.Lock()
        self._answers: dict[tuple[str, str | None], ToolOutput] = {}  # By expression and glob.

    def search(self, expression: str, glob: str | None) -> ToolOutput:
        within = globs_of(glob)
        try:
            pattern = Pattern(expression)
        except PatternError as error:
            raise ToolError(
                f"Not a valid RE2 pattern: {error}. Put a backslash before a literal ( [ or *. "
                "Look-around and back-references are not supported."
            ) from None
        with self._lock:
            if (expression, glob) not in self._answers:
                self._answers[expression, glob] = self._answer(pattern, within)
            return self._answers[expression, glob]

    def _answer(self, pattern: Pattern, within: Globs | None) -> ToolOutput:
        result = self._code.find_files(pattern, within)
        most_in_a_file = MOST_IN_A_FILE if len(result.matching) > 1 else MOST_MATCHES
        rows = []
        shown = []
        count = 0
        for index, path in enumerate(result.matching):
            if count >= MOST_MATCHES:
                rest = result.matching[index:]
                examples = ", ".join(rest[:10])
                rows.append(f"[{len(rest)} more files match, such as {examples}. Narrow the pattern or glob.]")
                break
            # One match more than fits tells whether the file has more.
            found = list(itertools.islice(self._code.find_lines(pattern, path), most_in_a_file + 1))
            listed = found[:most_in_a_file]
            rows.append(path)
            rows += [_row(match) for match in listed]
            if len(found) > len(listed):
                rows.append("[More matches in this file. Search it alone, or read it.]")
            shown.append(seen(path, "head", [match.line for match in listed]))
            count += len(found)
        if not result.matching:
            rows.append(f"No match in {result.files_searched} files.")
        rows += self._caveats(result)
        return ToolOutput("\n".join(rows), {"shown": shown})

    def _caveats(self, result: SearchResult) -> list[str]:
        caveats = []
        if result.not_searched:
            examples = ", ".join(result.not_searched[:5])
            caveats.append(f"[{len(result.not_searched)} files were not searched, such as {examples}. Try read_file.]")
        if self._change.trees["head"].truncated:
            caveats.append("[The repository is too large to list whole, so more files were not searched.]")
        return caveats


def _row(match: Match) -> str:
    before = "[…]" if match.is_cut_before else ""
    after = "[…]" if match.is_cut_after else ""
    return f"{match.line}|{before}{match.text}{after}"
