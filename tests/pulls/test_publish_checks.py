import pytest

from bot.pulls.forge import ForgeError


def test_a_check_run_that_a_dead_job_left_is_cancelled_by_the_next_review(run, pr, forge):
    forge.fail("update_check_run")
    with pytest.raises(ForgeError):
        run(pr.opened())
    run(pr.comment("/review"))
    assert [check["conclusion"] for check in pr.checks] == ["cancelled", "neutral"]
