"""Times the dashboard's pages over a SQLite database of made-up reviews: `python -m benchmarks.dashboard`."""

import statistics
import tempfile
import time
from pathlib import Path

import click
import sqlalchemy as sa
from pydantic import SecretStr

from bot.server.app import create_app
from bot.server.database import Database
from bot.server.tables import calls
from bot.settings import Settings
from tests.server.pages.sample import seed

PASSWORD = "a-password-for-the-benchmark"
REPOSITORIES = 200


@click.command()
@click.option("--reviews", default=100_000, show_default=True)
@click.option("--days", default=365, show_default=True, help="The reviews are spread over so many days.")
def main(reviews: int, days: int) -> None:
    paths = ["/", "/?repo=1", "/?status=failed", f"/?repo={REPOSITORIES}&status=stopped", "/?status=other"]
    paths += ["/?before=50", "/findings", f"/reviews/{reviews // 2}", "/metrics"]
    with tempfile.TemporaryDirectory() as folder:
        # Not read from the environment, so no real database or App is touched.
        settings = Settings.model_construct(data_dir=Path(folder), admin_token=SecretStr(PASSWORD))
        client, database = create_app(settings).test_client(), Database(settings)
        seed(database, reviews, days, REPOSITORIES)
        ((call_count,),) = database.read(sa.select(sa.func.count()).select_from(calls))
        click.echo(f"{reviews:,} reviews and {call_count:,} calls over {days} days, in {REPOSITORIES} repositories")
        for path in paths:
            seconds = []
            for _ in range(7):
                start = time.perf_counter()
                assert client.get(path, auth=("", PASSWORD)).status_code == 200
                seconds.append(time.perf_counter() - start)
            click.echo(f"{path:30} median {1000 * statistics.median(seconds):4.0f} ms")


if __name__ == "__main__":
    main()
