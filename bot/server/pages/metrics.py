"""Prometheus metrics. They are read from the database at each scrape, so every worker gives the same answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import sqlalchemy as sa
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from bot.review.state import Status
from bot.server.database import Database
from bot.server.pages.listing import queue_depths
from bot.server.pages.spend import today
from bot.server.tables import calls, jobs, repos
from bot.settings import Settings

BUCKET_SECONDS = (10, 30, 60, 120, 300, 600, 1800)
STATUSES: tuple[str, ...] = get_args(Status)
TOKEN_KINDS = ("input", "output", "cache_write", "cache_read")


@dataclass(frozen=True)
class Metrics(Collector):
    database: Database
    settings: Settings

    def collect(self) -> Iterator[Metric]:
        yield from self._reviews()
        yield from self._spend()
        queue = GaugeMetricFamily("checkrein_queue_depth", "Jobs that have not ended.", labels=["state"])
        for state, depth in queue_depths(self.database).items():
            queue.add_metric([state], depth)
        yield queue

    def _reviews(self) -> Iterator[Metric]:
        seconds = jobs.c.finished_at - jobs.c.started_at
        within = [sa.func.count().filter(seconds <= bound) for bound in BUCKET_SECONDS]
        query = sa.select(jobs.c.status, sa.func.sum(seconds).label("seconds"), *within, sa.func.count().label("ended"))
        rows = self.database.read(query.where(jobs.c.status.in_(STATUSES)).group_by(jobs.c.status))
        reviews = CounterMetricFamily("checkrein_reviews", "Reviews that have ended.", labels=["status"])
        for status in STATUSES:
            reviews.add_metric([status], sum(row.ended for row in rows if row.status == status))
        yield reviews
        bounds = [*(str(float(bound)) for bound in BUCKET_SECONDS), "+Inf"]
        yield HistogramMetricFamily(
            "checkrein_review_duration_seconds",
            "Time from a review's start to its end.",
            buckets=[(bound, sum(row[column] for row in rows)) for column, bound in enumerate(bounds, 2)],
            sum_value=sum(row.seconds or 0 for row in rows),
        )

    def _spend(self) -> Iterator[Metric]:
        columns = [repos.c.cost_usd, *(repos.c[f"{kind}_tokens"] for kind in TOKEN_KINDS)]
        usd, *counts = (float(total or 0) for total in self.database.read(sa.select(*map(sa.func.sum, columns)))[0])
        yield CounterMetricFamily("checkrein_cost_usd", "Dollars spent on model calls.", usd)
        tokens = CounterMetricFamily("checkrein_tokens", "Tokens billed.", labels=["kind"])
        for kind, count in zip(TOKEN_KINDS, counts, strict=True):
            tokens.add_metric([kind], count)
        yield tokens
        todays = self.database.read(sa.select(sa.func.sum(calls.c.cost_usd)).where(calls.c.day == str(today())))[0][0]
        yield GaugeMetricFamily("checkrein_today_cost_usd", "Dollars spent in this UTC day.", todays or 0)
        yield GaugeMetricFamily("checkrein_daily_budget_usd", "The daily cap.", self.settings.max_daily_budget_usd)
