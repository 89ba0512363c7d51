"""`/review` commands, as people type them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt

VERBS = ("full", "ask", "dismiss", "accept", "stop", "pause", "resume", "help")
MOST_COMMANDS, MOST_IDS, LONGEST_TEXT = 10, 1000, 4000
_COMMAND = re.compile(r"/review(?:[.,:!]?\s+(.*)|[.,:!]*)", re.IGNORECASE)
_FINDING_ID = re.compile(  # or a range of them
    r"[#`]?F(\d{1,7})(?:-F(\d{1,7}))?(?!\w)[`,.:;]*\s*(?:(?:and|[&/+])\s*(?=F\d))?", re.IGNORECASE | re.ASCII
)
_NOT_PROSE = re.compile(
    r"""
      (?<![`\\]) (`{1,3}) (?!`) .+? (?<!`) \1 (?!`)
    | <!-- .*? (?:-->|\Z)
    | <(pre|code|blockquote)\b .*? (?:</\2>|\Z)
    | ^(~~~|````) .*? (?:^\3|\Z)  # a fence right under a line of HTML, where the parser sees none
    """,
    re.IGNORECASE | re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_QUOTED_SENTENCE = re.compile(r"[>\s]*+(?!```|~~~|#)\S")


@dataclass(frozen=True)
class Command:
    verb: str  # one of VERBS, "review" for the bare command, or "misspelt"
    text: str = ""  # the focus, question or reason; for "misspelt", the verb that was meant
    ids: tuple[str, ...] = ()


def commands_in(comment: str) -> list[Command]:
    """The commands that start a line of the comment, outside quotes, code and HTML."""
    if "/review" not in comment.lower():
        return []
    lines = comment.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    commands = []
    for index in _prose_lines(lines):
        if typed := _COMMAND.fullmatch(lines[index].strip()):
            commands.append(_command(typed[1] or ""))
            if commands[-1].verb == "ask":  # a question runs to the end of the comment
                question = "\n".join([commands.pop().text, *lines[index + 1 :]]).strip()
                commands.append(Command("ask", question[:LONGEST_TEXT]))
                break
    return commands[:MOST_COMMANDS]


@cache
def _parser() -> MarkdownIt:
    # Anyone can comment, and the rules for quotes and references take quadratic time.
    return MarkdownIt("commonmark").disable(["inline", "blockquote", "reference"])


def _prose_lines(lines: list[str]) -> Iterator[int]:
    for token in _parser().parse("\n".join(lines)):
        if token.type in ("inline", "html_block") and token.map:
            prose = _NOT_PROSE.sub(lambda found: "." + "\n." * found[0].count("\n"), token.content)
            in_quote = False
            for index, line in enumerate(prose.split("\n"), token.map[0]):
                if (typed := lines[index].lstrip()).startswith(">"):  # a quoted sentence runs on into the next lines
                    in_quote = bool(_QUOTED_SENTENCE.match(typed))
                elif line.lstrip().startswith("/") and not in_quote:
                    yield index


def _command(words: str) -> Command:
    first, rest = [*re.split(r"\s+|(?<=\w):\s*", words, maxsplit=1), ""][:2]
    is_alone = not rest or bool(_FINDING_ID.match(rest))
    verb = first.lower().strip("-.,:!?" + "`" * is_alone)  # in a sentence, `accept` is the name of some code
    if not verb and not rest:
        return Command("help" if "?" in first else "review")
    if verb == "dismiss":
        ids: list[str] = []
        while len(ids) < MOST_IDS and (found := _FINDING_ID.match(rest)):
            ids += [f"F{number}" for number in range(int(found[1]), int(found[2] or found[1]) + 1)[:MOST_IDS]]
            rest = rest[found.end() :]
        return Command(verb, rest.lstrip("-: ")[:LONGEST_TEXT], tuple(dict.fromkeys(ids)))
    if verb in VERBS:
        return Command(verb, rest[:LONGEST_TEXT])
    if is_alone and (meant := next((v for v in VERBS if _is_near(verb, v)), None)):
        return Command("misspelt", meant)
    return Command("full", words[:LONGEST_TEXT])


def _is_near(typed: str, verb: str) -> bool:
    """One slip of the finger, two in a long word, or another form of the verb."""
    if typed.startswith(verb) and typed[len(verb) :] in ("d", "ed", "ped", "ing", "al"):
        return True
    return _within(typed, verb, slips=2 if len(verb) > 6 else 1)


def _within(typed: str, verb: str, slips: int) -> bool:
    while typed and verb and typed[0] == verb[0]:
        typed, verb = typed[1:], verb[1:]
    if typed == verb or not slips:
        return typed == verb
    repairs = [(typed[1:], verb), (typed, verb[1:]), (typed[1:], verb[1:]), (typed[1::-1] + typed[2:], verb)]
    return any(_within(*repair, slips - 1) for repair in repairs)
