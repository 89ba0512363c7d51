"""Reads a job's checkpoints from outside the job."""

import json
from typing import Any

from pydantic import ValidationError

from bot.review.journal import Checkpoint, Value
from bot.server.database import Database
from bot.server.tables import checkpoints


def checkpoints_of(database: Database, job_id: int) -> dict[str, Any]:
    rows = database.read(checkpoints.select().where(checkpoints.c.job_id == job_id))
    return {row.key: json.loads(row.value) for row in rows}


def read_checkpoint(checkpoint: Checkpoint[Value], kept: dict[str, Any]) -> Value | None:
    try:
        return checkpoint.parse(kept.get(checkpoint.key))
    except ValidationError:  # a later release wrote it; the others can still be read
        return None
