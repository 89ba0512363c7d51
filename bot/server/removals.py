"""When the App loses a repository, the server deletes what it has kept of it."""

import logging

from bot.code.cache import CodeCache, key_of
from bot.github.app.installations import Removal
from bot.settings import Settings

log = logging.getLogger(__name__)


def forget(removal: Removal, settings: Settings) -> None:
    """Doing it twice does no harm, so a repeated delivery needs no record."""
    log.info("installation %d has lost repositories, so what is kept of them is deleted", removal.installation)
    _drop_code(removal, CodeCache.in_data_folder(settings))


def _drop_code(removal: Removal, cache: CodeCache) -> None:
    # Where GitHub may not have named them all, all of the installation's code goes. That only costs a download.
    if removal.is_uninstalled or not removal.repo_ids:
        cache.drop(key_of(removal.installation))
    else:
        cache.drop(*(key_of(removal.installation, repo_id) for repo_id in removal.repo_ids))
