from tests.fakes.processes import wait_for


def test_a_delivery_ends_in_a_review(serve, github, pr):
    serve()
    assert github.deliver(pr.opened()) == 202
    assert wait_for(lambda: pr.verdict) == ("Complete", "neutral")
