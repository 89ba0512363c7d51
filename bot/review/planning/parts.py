"""Splits what is to be reviewed into parts of related files, riskiest first."""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bot.agent import Price, Usage
from bot.agent.budget import MIN_MAX_TOKENS
from bot.code.diff import Hunk
from bot.code.skipping import is_code
from bot.review.state import Coverage

LARGEST_PART, SMALLEST_PART = 90_000, 10_000  # bytes of diff
LARGEST_HUNK = 300_000  # one line can be this long, and still be shown
BYTES_PER_TOKEN = 3
# What a conversation is assumed to use besides its diff. These size parts and estimates; the budget needs no guess.
OPENING_TOKENS, READ_TOKENS, OUTPUT_TOKENS, TURNS = 4_000, 10_000, 5_000, 6

_TEST = re.compile(r"(^|/)(tests?|specs?|__tests__|testdata|fixtures|e2e)/|(^|/)test_|[._-](test|spec)s?\.|Tests?\.")
_TEST_AFFIX = re.compile(r"^test_|[._-](test|spec)s?$|Tests?$")
_SENSITIVE = re.compile(
    r"auth(?!ors?\b)|login|passw|secret|token|crypt|secur|permission|session|payment|billing|refund|migrat|\.sql$",
    re.IGNORECASE,
)
_EXAMPLE = re.compile(r"(^|/)examples?/")
_PROSE = re.compile(r"\.(md|mdx|rst|txt|adoc)$|(^|/)docs?/|(^|/)[A-Z]+$")


@dataclass(frozen=True)
class Part:
    name: str
    hunks: list[Hunk]

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(hunk.path for hunk in self.hunks))

    @property
    def size(self) -> int:
        return sum(hunk.size for hunk in self.hunks)


def expected_usd(size: int, price: Price) -> float:
    prompt = size // BYTES_PER_TOKEN + OPENING_TOKENS + READ_TOKENS
    return price.cost(Usage(write_5m=prompt, output=OUTPUT_TOKENS)) + (TURNS - 1) * price.cost(Usage(read=prompt))


def headroom_usd(size: int, price: Price) -> float:
    """What must stay unspent for a conversation not to be told to wrap up: two smallest reservations."""
    return 2 * price.worst_case(size // BYTES_PER_TOKEN + OPENING_TOKENS, MIN_MAX_TOKENS)


def verifiers_share(budget_usd: float, price: Price) -> float:
    return min(budget_usd / 4, max(budget_usd / 10, price.worst_case(2 * OPENING_TOKENS, MIN_MAX_TOKENS)))


def smallest_call_usd(price: Price) -> float:
    return price.worst_case(OPENING_TOKENS, MIN_MAX_TOKENS)


def carries_one_call(budget_usd: float, price: Price) -> bool:
    return budget_usd - verifiers_share(budget_usd, price) >= smallest_call_usd(price)


def largest_affordable(usd: float, price: Price) -> int:
    size = LARGEST_PART
    while size > SMALLEST_PART and expected_usd(size, price) + headroom_usd(size, price) > usd:
        size -= SMALLEST_PART
    return size


def plan(hunks: Sequence[Hunk], coverage: Coverage, largest: int = LARGEST_PART) -> list[Part]:
    """Each hunk lands in exactly one part. One that was stuck before goes alone and last, so it holds up no other."""
    stuck = set(coverage.stuck)
    by_file = defaultdict(list)
    for hunk in hunks:
        if hunk.fingerprint not in stuck:
            by_file[hunk.path].append(hunk)
    total = sum(hunk.size for hunk in hunks)
    even_share = total / max(1, math.ceil(total / largest))
    parts: list[list[Hunk]] = []
    size, limit, folder = 0, 0, ""
    for family in _families(by_file):
        members = [hunk for path in family for hunk in by_file[path]]
        own_limit = min(largest, *(coverage.part_limits.get(path, largest) for path in family))
        weight = sum(hunk.size for hunk in members)
        natural_break = posixpath.dirname(family[0]) != folder and size >= 0.8 * even_share and total > largest
        if natural_break or size + weight > min(limit, own_limit):
            limit = 0
        folder = posixpath.dirname(family[0])
        for hunk in members:
            if size + hunk.size > min(limit, own_limit):
                parts.append([])
                size, limit = 0, own_limit
            parts[-1].append(hunk)
            size, limit = size + hunk.size, min(limit, own_limit)
    parts += [[hunk] for hunk in hunks if hunk.fingerprint in stuck]
    return [Part(f"part-{number}", members) for number, members in enumerate(parts, 1)]


def halve(coverage: Coverage, part: Part) -> None:
    """Makes the next run try half as much at once."""
    if len(part.hunks) == 1:
        coverage.stuck.append(part.hunks[0].fingerprint)
    else:
        coverage.part_limits |= dict.fromkeys(part.paths, math.ceil(part.size / 2))


def _families(paths: Iterable[str]) -> list[list[str]]:
    """Each module with its tests. Folders stay together, and the riskiest come first."""
    families = {path: [path] for path in paths}
    modules = defaultdict(list)
    for path in families:
        if is_code(path) and not _TEST.search(path):
            modules[_subject(path)].append(path)
    for test in sorted(filter(_TEST.search, families)):
        if candidates := modules[_subject(test)]:
            folders = set(test.split("/"))
            families[max(candidates, key=lambda path: len(folders & set(path.split("/"))))] += families.pop(test)
    sensitive = {posixpath.dirname(path) for path in families if _kind(path) == 0 and _SENSITIVE.search(path)}

    def order(path: str) -> tuple[int, bool, list[str], str]:
        folder = posixpath.dirname(path)
        return _kind(path), folder not in sensitive, folder.split("/"), path

    return [families[path] for path in sorted(families, key=order)]


def _subject(path: str) -> str:
    return _TEST_AFFIX.sub("", posixpath.splitext(posixpath.basename(path))[0]).lower().lstrip("_")


def _kind(path: str) -> int:
    """Code, then configuration, tests, examples, and prose."""
    if _TEST.search(path):
        return 2
    if _EXAMPLE.search(path):
        return 3
    if _PROSE.search(path) and "requirements" not in path and not path.endswith("CMakeLists.txt"):
        return 4
    return 0 if is_code(path) else 1
