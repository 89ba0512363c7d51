"""What a checkout's main branch may be called."""

from bot.code.git import Git

USUAL_BRANCHES = ("main", "master")


def main_branch_names(git: Git) -> list[str]:
    """The likeliest first: the default branch of `origin`, if git knows it."""
    ref = git("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD", check=False)
    if not ref:
        return list(USUAL_BRANCHES)
    return [ref.removeprefix("refs/remotes/origin/"), *USUAL_BRANCHES]
