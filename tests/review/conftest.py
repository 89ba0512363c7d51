import pytest

from bot.cli.git import Git, GitSource
from bot.masking import Masker
from bot.review.config import Config
from bot.review.pipeline import Assignment, read, review
from bot.review.reviewer import Reviewer
from bot.settings import load_settings
from tests.fakes.checkout import Checkout


@pytest.fixture
def git(tmp_path):
    return Checkout(tmp_path / "repository")


@pytest.fixture
def assign(git):
    """The assignment for two commits of a real repository: these files, and then these edits."""
    sources = []

    def assign(files, edits, base=None):
        base, head = base or git.commit(files), git.commit(edits)
        sources.append(GitSource(Git(git.folder), base, head))
        return Assignment(sources[-1], base)

    yield assign
    for source in sources:
        source.close()


@pytest.fixture
def change_of(assign):
    return lambda files, edits, **config: read(assign(files, edits), Config(**config))[0]


@pytest.fixture
def reviewed(assign, model, no_waits):
    def reviewed(files, edits, **config):
        state = review(assign(files, edits), Reviewer(load_settings(), Config(**config), model, Masker()))
        state.mark_announced()
        return state

    return reviewed
