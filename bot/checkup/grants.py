"""What the App asks for and what each installation has accepted, against what the bot uses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.checkup.notes import Level, Note, listed
from bot.github.app.registration import Grants, Installation, Registration
from bot.settings import Settings


@dataclass(frozen=True)
class Need:
    name: str
    access: str | None  # None for an event
    level: Level
    without: str

    def is_met(self, grants: Grants) -> bool:
        return grants.allows(self.name, self.access) if self.access else self.name in grants.events

    def __str__(self) -> str:
        return f"the permission `{self.name}: {self.access}`" if self.access else f"the event `{self.name}`"


# `check_run` and `check_suite` are not here: they come with `checks: write`.
NEEDS = (
    Need("metadata", "read", "problem", "no repository can be read"),
    Need("contents", "read", "problem", "no code can be read"),
    Need("pull_requests", "write", "problem", "no review can be posted"),
    Need("checks", "write", "problem", "no check run can be posted"),
    Need("pull_request", None, "problem", "no review starts"),
    Need("issues", "read", "warning", "`/review` commands cannot be delivered, and linked issues are not read"),
    Need("issue_comment", None, "warning", "`/review` commands and ticks in the checklist go unnoticed"),
    Need("pull_request_review_comment", None, "warning", "a reply to a finding gets no answer"),
    Need("pull_request_review_thread", None, "warning", "resolving a finding's thread is not acted on at once"),
    Need("merge_queues", "read", "warning", "a merge queue's events cannot be delivered"),
    Need("merge_group", None, "warning", "a merge queue that requires the check waits for it in vain"),
)


def check_grants(app: Registration) -> Iterator[Note]:
    unmet = [need for need in NEEDS if not need.is_met(app)]
    for need in unmet:
        accept = " Each installation's owner then has to accept it." * bool(need.access)
        remedy = f"Add it under Permissions & events in the settings of {app.html_url}.{accept}"
        yield Note(need.level, f"The App lacks {need}, so {need.without}.", remedy)
    if not unmet:
        yield Note("ok", "The App has every permission and event that it uses.")


def check_installations(app: Registration, installations: Sequence[Installation], settings: Settings) -> Iterator[Note]:
    install = f"Install it at {app.html_url}/installations/new."
    if not installations:
        yield Note("problem", "The App is not installed on any account.", install)
        return
    allowed = [each for each in installations if settings.allows_owner(each.account)]
    served = [each for each in allowed if not each.suspended_at]
    level: Level = "warning" if served else "problem"  # shutting some accounts out can be meant
    if ignored := [each.account for each in installations if not settings.allows_owner(each.account)]:
        text = f"CHECKREIN_ALLOWED_OWNERS leaves out {listed(ignored)}, where the App is installed: no reviews there."
        yield Note(level, text, "Add each account that this server is meant to serve.")
    for each in allowed:
        if each.suspended_at:
            text = f"The installation on {each.account} is suspended: no reviews there."
            yield Note(level, text, f"Unsuspend it at {each.html_url}.")
    for each in served:
        for need in NEEDS:
            if need.is_met(app) and not need.is_met(each):
                text = f"{each.account} has not accepted {need}, so there {need.without}."
                yield Note(need.level, text, f"An owner of {each.account} accepts the request at {each.html_url}.")
    if served:
        yield Note("ok", f"The App is installed on {listed([each.account for each in served])}.")
    yield from _check_owners(app, installations, settings, install)


def _check_owners(
    app: Registration, installations: Sequence[Installation], settings: Settings, install: str
) -> Iterator[Note]:
    accounts = {each.account.lower() for each in installations}
    if absent := [owner for owner in settings.named_owners() if owner not in accounts]:
        text = f"CHECKREIN_ALLOWED_OWNERS names {listed(absent)}, where the App is not installed."
        yield Note("warning", text, f"Check the spelling. {install}")
    if not settings.allowed_owners and (others := sorted(accounts - {app.owner.lower()})):
        text = f"Any account that installs the App spends your budget, as {listed(others)} can now."
        yield Note("warning", text, "Name the accounts that may in CHECKREIN_ALLOWED_OWNERS.")
