"""A file as the model is shown it. Diffs, searches and reads all come here, so they agree on every line."""

from bot.code import notebook
from bot.code.diff import Hunk, diff_blobs
from bot.code.source import MAX_FILE_MB, Entry, byte_order_mark, text_of

MAX_NOTEBOOK_MB = 25  # Nearly all of a large notebook is outputs, which are not shown.


def shown_text(path: str, content: bytes) -> str:
    """In a notebook, each line that holds no source is blank."""
    if not notebook.is_notebook(path):
        return text_of(content)
    lines = notebook.source_lines(content)
    return "".join(f"{lines.get(number, '')}\n" for number in range(1, max(lines, default=0) + 1))


def shown_diff(path: str, old: bytes, new: bytes) -> list[Hunk]:
    if notebook.is_notebook(path):
        return notebook.diff_notebooks(path, old, new)
    return diff_blobs(path, old, new)


def is_shown_verbatim(path: str, content: bytes) -> bool:
    """Whether the shown lines are the stored ones. Only then can a suggestion take their place."""
    return not notebook.is_notebook(path) and not byte_order_mark(content)


def changed_encoding(old: bytes, new: bytes) -> str:
    """A note if the byte-order mark changes. The model is shown none, but one can break a script or a parser."""
    before = byte_order_mark(old)
    after = byte_order_mark(new)
    if before == after or not new:
        return ""
    if not after:
        return f"no longer starts with a {before} byte-order mark"
    return f"{'now ' if old else ''}starts with a {after} byte-order mark"


def limit_mb(path: str) -> int:
    return MAX_NOTEBOOK_MB if notebook.is_notebook(path) else MAX_FILE_MB


def is_too_large(path: str, *entries: Entry) -> bool:
    return any(entry.size > limit_mb(path) * 1_000_000 for entry in entries)
