"""`checkrein doctor`: its options. `checkup` does the work."""

import sys

import click


@click.command()
@click.option("--live", is_flag=True, help="Also run one tiny real review, which costs a little.")
def doctor(live: bool) -> None:
    """Check the settings, the model, the GitHub App and the database.

    Each problem comes with its remedy. Nothing is changed, and without --live nothing is spent.

    Exit status: 0 reviews can run, even with warnings; 2 something stops them.
    """
    from bot.checkup.run import run

    sys.exit(run(live))
