"""`checkrein review --estimate`: the plan and its likely cost, with no key and no model call."""

import json
from typing import Any

from bot.agent import PriceTable
from bot.masking import printable
from bot.plural import counted
from bot.review.config.keys import Config
from bot.review.pipeline import Assignment, read
from bot.review.planning.costs import expected_usd, headroom_usd, largest_affordable, verifiers_share
from bot.review.planning.parts import plan
from bot.review.planning.scope import scope_of
from bot.review.reviewer import tightest_limit
from bot.settings import Settings


def estimate(assignment: Assignment, settings: Settings, config: Config, as_json: bool) -> str:
    prices = PriceTable.load(settings.prices)
    price, (budget, _) = prices.price_of(settings.model), tightest_limit(settings, config)
    change, _ = read(assignment, config)
    usable, coverage = budget - verifiers_share(budget, price), assignment.state.coverage
    parts = plan(scope_of(change, coverage, "full").hunks, coverage, largest_affordable(usable, price))
    rows: list[dict[str, Any]] = [
        {
            "files": part.paths,
            "changed_lines": sum(hunk.count("+") + hunk.count("-") for hunk in part.hunks),
            "estimate_usd": round(expected_usd(part.size, price), 4),
        }
        for part in parts
    ]
    total = sum(row["estimate_usd"] for row in rows)
    left_out = {file.path: reason for file in change.files.values() if (reason := file.skipped or file.unreadable)}
    if as_json:
        return json.dumps(
            {"parts": rows, "skipped": left_out, "estimate_usd": round(total, 4), "budget_usd": budget}, indent=2
        )
    lines = []
    for number, row in enumerate(rows, 1):
        size = f"{counted(len(row['files']), 'file')}, {counted(row['changed_lines'], 'changed line')}"
        lines += [f"Part {number}: {size}, about ${row['estimate_usd']:.2f}", *(f"  {path}" for path in row["files"])]
    lines += [f"Skipped: {path}: {reason}" for path, reason in left_out.items()]
    lines.append(
        f"About ${total:.2f} with {settings.model} at the prices of {prices.date}, and never more than ${budget:.2f}."
    )
    lines.append("This is a guess from the diff's size: how much the model reads and thinks decides the real cost.")
    needed = total + max((headroom_usd(part.size, price) for part in parts), default=0)
    if needed > usable:
        lines.append(
            "The budget may be too small, since each call must reserve its worst case. What it cannot carry is named. "
            f"About ${needed + verifiers_share(needed * 4 / 3, price):.2f} would leave room."
        )
    return "\n".join(printable(line).replace("\n", "\\n") for line in lines)
