"""Fills the templates in prompts/. A missing variable is an error, and others' text cannot close our tags."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bot.code.change import Change
from bot.masking import one_line
from bot.review.context import Passage

MOST_OUTLINED = 300
_OUR_TAGS = re.compile(
    r"<(?=\s*/?\s*(?:finding|known|objection|title|description|summary|rules|issue|check|remark|focus|question|diff"
    r"|taken_back|files|code)\b)",
    re.IGNORECASE,
)


def render(template: str, **values: Any) -> str:
    today = datetime.now(UTC).date().isoformat()
    return _templates().get_template(f"{template}.md").render(today=today, **values).strip()


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("bot.review.roles", "prompts"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters |= {"data": _data, "name": _name, "passages": _passages, "outline": _outline}
    return environment


def _data(text: str, limit: int = 4_000, rest: str = "The rest is not available.") -> str:
    cut = f"\n[Cut after {limit} of {len(text)} characters. {rest}]" * (len(text) > limit)
    return _OUR_TAGS.sub("&lt;", text[:limit].replace("\r\n", "\n").strip()) + cut


def _name(text: str) -> str:
    """A path or a label on one line. Its spaces stay, since the model must be able to pass it to a tool."""
    return _OUR_TAGS.sub("&lt;", text if text.isprintable() else one_line(text))


def _passages(passages: Sequence[Passage], tag: str, each: int, total: int) -> str:
    shown: list[str] = []
    room = total
    for passage in passages:
        if room < 200:
            shown.append(f"[{len(passages) - len(shown)} more are left out for their length.]")
            break
        rest = f'read_file with side="base" has the rest of {passage.label}.' if passage.label.endswith(".md") else ""
        text = _data(passage.text, min(each, room), rest or "The rest is not available.")
        label = _name(passage.label[:300]).replace('"', "'")
        shown.append(f'<{tag} from="{label}">\n{text}\n</{tag}>')
        room -= len(text) + len(label)
    return "\n".join(shown)


def _outline(change: Change) -> str:
    if len(change.files) > MOST_OUTLINED:
        return _folder_outline(change.files)
    rows = []
    for file in change.files.values():
        added, removed = (sum(hunk.count(tag) for hunk in file.hunks) for tag in "+-")
        size = f"not reviewed: {file.skipped or file.unreadable}" if not file.hunks else f"+{added} -{removed}"
        rows.append(_name(f"{file.path} {size}" + f" ({file.description})" * (file.description != "modified")))
    return "\n".join(rows)


def _folder_outline(paths: Iterable[str]) -> str:
    folders = Counter(map(posixpath.dirname, paths))
    rows = [f"{_name(folder)}/ ({count} files)" for folder, count in sorted(folders.most_common(MOST_OUTLINED))]
    return "\n".join(
        [*rows, f"[{folders.total()} files in {len(folders)} folders. list_files marks each changed file.]"]
    )
