"""The caps on spending that outlast one review. Each goes by the name of the variable that raises it."""

from bot.settings import variable_of

PULL_CAP = variable_of("max_pr_budget_usd")
DAILY_CAP = variable_of("max_daily_budget_usd")
REPO_DAILY_CAP = variable_of("max_repo_daily_budget_usd")
MONTHLY_CAP = variable_of("max_monthly_budget_usd")

DAILY_CAPS = (DAILY_CAP, REPO_DAILY_CAP)
SERVER_CAPS = (*DAILY_CAPS, MONTHLY_CAP)  # all of a server's jobs share these

CAP_LABELS = {
    PULL_CAP: "This pull request",
    DAILY_CAP: "All repositories, today (UTC)",
    REPO_DAILY_CAP: "This repository, today (UTC)",
    MONTHLY_CAP: "All repositories, this month (UTC)",
}
CAP_IS_USED_UP = {
    PULL_CAP: "this pull request's budget is used up, and does not reset",
    DAILY_CAP: "today's budget is used up, and resets at 00:00 UTC",
    REPO_DAILY_CAP: "this repository's budget for today is used up, and resets at 00:00 UTC",
    MONTHLY_CAP: "this month's budget is used up, and resets on the 1st at 00:00 UTC",
}
