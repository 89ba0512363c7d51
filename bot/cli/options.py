"""What the options of several commands share."""

import math

import click

TEXT_OR_JSON = click.Choice(["text", "json"], case_sensitive=False)


def above_zero(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and not (math.isfinite(value) and value > 0):
        raise click.BadParameter("must be an amount above 0")
    return value
