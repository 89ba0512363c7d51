"""`/review` commands, as people type them."""

import re
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt

VERBS = ("full", "ask", "dismiss", "accept", "stop", "pause", "resume", "help")
MOST_COMMANDS, LONGEST_TEXT = 10, 4000
_COMMAND = re.compile(r"/review(?:[.,:!]?\s+(.*)|[.,:!]*)", re.IGNORECASE)
_FINDING_ID = re.compile(r"[#`]?F(\d{1,7})(?!\w)[`,.:;]*\s*(?:and\s+(?=F\d))?", re.IGNORECASE | re.ASCII)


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
    return MarkdownIt("commonmark").disable("inline")


def _prose_lines(lines: list[str]) -> list[int]:
    numbers, quoted = [], 0
    for token in _parser().parse("\n".join(lines)):
        quoted += token.nesting if token.tag == "blockquote" else 0
        if token.type == "inline" and token.map and not quoted:
            ticks, total = 0, token.content.count("`")
            for index in range(*token.map):
                in_code_span = ticks % 2 and ticks < total
                numbers += [index] * (not in_code_span)
                ticks += lines[index].count("`")
    return numbers


def _command(words: str) -> Command:
    first, rest = [*words.split(None, 1), "", ""][:2]
    verb = first.lower().strip("-.,:!?")
    if not verb and not rest:
        return Command("help" if "?" in first else "review")
    if verb == "dismiss":
        ids = []
        while found := _FINDING_ID.match(rest):
            ids.append(f"F{int(found[1])}")
            rest = rest[found.end() :]
        return Command(verb, rest.lstrip("-: ")[:LONGEST_TEXT], tuple(dict.fromkeys(ids)))
    if verb in VERBS:
        return Command(verb, rest[:LONGEST_TEXT])
    if (not rest or _FINDING_ID.match(rest)) and (meant := next((v for v in VERBS if _is_near(verb, v)), None)):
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
