"""What the model or a pull request wrote stays text: no mention, link, image, HTML, list item, marker or command."""

import re
from functools import cache

from markdown_it import MarkdownIt

from bot.masking import one_line, printable
from bot.review.findings.suggestions import LONGEST_TICKS

BREAK = "\u200b"  # invisible; it parts what GitHub would link even when escaped
_CODE_SPAN = re.compile(r"(?<![`\\])(`{1,8})(?!`)(.{1,1000}?)(?<!`)\1(?!`)")
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])")
_LINKED = re.compile(r"(?<=@)(?=\S)|(?<=/)(?=/)|(?<=www)(?=\.)|(?<=mailto)(?=:)|(?<=xmpp)(?=:)", re.IGNORECASE)
_REFERENCE = re.compile(r"(?<=#)(?=\d)|(?<=\bGH-)(?=\d)", re.IGNORECASE)
_BLOCK_START = re.compile(r"^(\d*)([-+#=/.):!])")


def inline(text: str, limit: int = 10_000) -> str:
    """One line of Markdown that reads as the text does. Its code spans stay code spans."""
    line, pieces, position = one_line(text, limit), [], 0
    for span in _CODE_SPAN.finditer(line):
        pieces += [_REFERENCE.sub(BREAK, label(line[position : span.start()])), code(span[2])]
        position = span.end()
    escaped = "".join([*pieces, _REFERENCE.sub(BREAK, label(line[position:]))])
    return _BLOCK_START.sub(r"\1\\\2", escaped)


def label(text: str) -> str:
    """Escaped text, fit for the inside of a link. The middle dot is ours: it sets off a finding's id."""
    plain = printable(text).replace("\n", "\\n").replace("·", "∙")
    return _MARKUP.sub(r"\\\g<0>", _LINKED.sub(BREAK, plain))


def code(text: str) -> str:
    text = printable(text).replace("\n", "\\n").replace("·", "∙").replace("<!--", f"<!{BREAK}--")
    text = _with_short_ticks(text).strip() or " "
    ticks, pad = "`" * (_longest_ticks(text) + 1), " " * ("`" in (text[0], text[-1]))
    return f"{ticks}{pad}{text}{pad}{ticks}"


def fenced(text: str, info: str = "") -> str:
    text = _with_short_ticks(text)
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return "\n".join([fence + info, *[text] * bool(text), fence])


def paragraphs(text: str) -> str:
    """Several lines. Fenced code stays code, without its label: it could pose as a suggestion."""
    lines, shown, position = printable(text).split("\n"), [], 0
    for token in _parser().parse("\n".join(lines)):
        if token.type == "fence" and token.map:
            shown += [*map(inline, lines[position : token.map[0]]), "", quiet_block(token.content.rstrip("\n")), ""]
            position = token.map[1]
    return "\n".join([*shown, *map(inline, lines[position:])]).strip("\n")


def quiet_block(block: str) -> str:
    """Other bots read a comment's raw lines, and would obey a slash command even inside a fence."""
    return fenced(re.sub(r"(?m)^(\s*)(?=/\w|<!--|[-*+] \[[ xX]\])", rf"\1{BREAK}", block))


def _with_short_ticks(text: str) -> str:
    return re.sub(f"`{{{LONGEST_TICKS}}}(?=`)", rf"\g<0>{BREAK}", text)


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False}).disable(["inline", "blockquote", "reference"])  # two are quadratic
