"""Runs one job: through the same `handle` as the Action, with the database as its memory."""

import logging
from dataclasses import replace

from bot.github.access import Access
from bot.github.api import Api, GitHubError
from bot.github.app.auth import InstallationToken
from bot.github.events import Request
from bot.pulls.commands.obey import acknowledge
from bot.pulls.commands.parse import commands_in
from bot.pulls.handle import handle, report_unreadable
from bot.pulls.runtime import Handled, Host
from bot.server.credentials import Services
from bot.server.jobs import Job, Jobs
from bot.server.journal import StoredJournal

MOST_CRASHES = 3
LAST_CRASH = 50  # until then, a job that is given up keeps trying to say so
DEFERRALS = (5, 15, 60, 300, 900)  # seconds, while GitHub is out; after these, a job posts what it can
LAST_DEFERRALS = 48  # hourly ones, so that its check run still ends
CONTINUATIONS = (120, 600, 1800)  # seconds, after an outage stopped a review
log = logging.getLogger(__name__)


def run(job: Job, jobs: Jobs, services: Services) -> None:
    journal = StoredJournal(jobs.database, services.settings, job)
    try:
        handled = _handle(job, journal, services)
    except GitHubError as error:
        if error.is_transient and job.deferrals < len(DEFERRALS) + LAST_DEFERRALS:
            seconds = max(error.retry_after or 0, DEFERRALS[job.deferrals] if job.deferrals < len(DEFERRALS) else 3600)
            log.warning("%s; trying again in %d s", error, seconds)
            return jobs.defer(job, seconds)
        log.error("the job failed: %s", error)
        handled = Handled("failed", str(error))
    except Exception as error:  # a job's edge
        log.exception("the job failed")
        handled = Handled("failed", type(error).__name__)
    if handled.posts or handled.reason:
        journal.keep("posts", {"posts": handled.posts, "reason": handled.reason})
    jobs.finish(job, handled)
    log.info("%s: %s, $%.4f", job.request.kind, handled.reason or handled.status, handled.cost_usd)
    return None


def _handle(job: Job, journal: StoredJournal, services: Services) -> Handled:
    if job.crashes > LAST_CRASH:
        return Handled("failed", "Even giving it up crashed.")
    request, api = _connect(job.request, services)
    api = replace(api, before_write=journal.news)
    host = Host(
        services.settings,
        services.defaults,
        services.mask,
        lambda: services.model,
        job.key,
        journal,
        journal.news,
        repeats=job.repeats,
        last_try=job.deferrals >= len(DEFERRALS),
        continue_after=CONTINUATIONS[request.tries] if request.tries < len(CONTINUATIONS) else None,
    )
    if job.crashes > MOST_CRASHES:
        reason = f"The server crashed {job.crashes} times during this job, so it was given up."
        if job.crashes > MOST_CRASHES + 2:  # reading the pull request may be what crashes it
            report_unreadable(request, api, host, f"{reason} `/review` tries again.")
            return Handled("failed", reason)
    else:
        try:
            return handle(request, api, host)
        except GitHubError:
            raise
        except Exception as error:  # a job's edge
            log.exception("the job failed")
            reason = f"Checkrein itself failed ({type(error).__name__}). Its log has the details."
    return handle(request, api, replace(host, repeats=True), hopeless=reason)


def acknowledge_command(job_id: int, jobs: Jobs, services: Services) -> None:
    """The reaction and `/review stop` do not wait in line behind a running review."""
    stored = jobs.request_of(job_id)
    if not stored or not (comment := stored.comment):
        return
    try:
        request, api = _connect(stored, services)
        if Access(api, request.repo).can_write(comment.author):
            if any(command.verb == "stop" for command in commands_in(comment.body)):
                jobs.mark_as_stop(job_id)
            acknowledge(api, request.repo, comment)
    except GitHubError as error:
        log.warning("a command was not acknowledged: %s", error)


def _connect(request: Request, services: Services) -> tuple[Request, Api]:
    token = InstallationToken(services.app, request.installation or 0, request.repo_id)
    token.token()
    return request.model_copy(update={"repo": token.repo or request.repo}), Api(services.app.connections, token)
