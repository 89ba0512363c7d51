from tests.fakes.scripts import BROKEN, CARD, LAST_ITEM, PROJECT, STOCK, Reviewing

TWINS = "def a(order):\n    print(order.card)\n\n\ndef b(order):\n    order.check()\n    print(order.card)\n"


def test_a_finding_follows_code_that_leaves_an_import_behind(run, pr, claude):
    run(pr.opened())
    claude.script = Reviewing([LAST_ITEM | {"path": "store/core.py"}])
    run(pr.push({STOCK: "from store.core import take\n", "store/core.py": BROKEN[STOCK]}))
    assert len(pr.threads) == 1 and "[store/core.py:5]" in pr.items()[0]


def test_in_a_renamed_and_edited_file_it_is_not_taken_for_its_twin(run, repo, claude):
    claude.script = Reviewing([CARD | {"path": "new.py", "line": 7}])
    run((pr := repo.open({"new.py": TWINS})).opened())
    claude.script = Reviewing([])
    run(pr.push({"new.py": None, "newer.py": TWINS + "# The end.\n"}))
    assert "[newer.py:7]" in pr.items()[0]


def test_it_does_not_jump_onto_a_twin_that_stood_in_another_file_before(run, repo, claude):
    claude.script = Reviewing([CARD | {"path": "a.py", "line": 2}])
    run((pr := repo.open({"a.py": "x = 1\nprint(order.card)\n", "b.py": TWINS})).opened())
    claude.script = Reviewing([])
    run(pr.push({"a.py": "x = 1\n", "b.py": TWINS + "# The end.\n"}))
    assert "[a.py:2]" in pr.items()[0]


def test_a_finding_on_removed_code_follows_a_rename(run, repo, claude):
    cut, bug = (
        PROJECT[STOCK].replace("        item.left -= count\n", ""),
        {"quote": "item.left -= count", "side": "base"},
    )
    claude.script = Reviewing([LAST_ITEM | bug])
    run((pr := repo.open({STOCK: cut})).opened())
    push = pr.push({STOCK: None, "shelf.py": cut})
    added = next(file for file in repo.changed_files(pr.head) if file["status"] == "added")
    repo.listings[pr.head] = [added | {"status": "renamed", "previous_filename": STOCK, "patch": None}]
    claude.script = Reviewing([LAST_ITEM | bug | {"path": "shelf.py"}])
    run(push)
    assert len(pr.items()) == 1 and "[shelf.py:6]" in pr.items()[0]


def test_a_twin_hunk_before_a_reviewed_one_is_shown(run, repo, claude):
    def version(*calls):
        return {"m.py": "".join(f"def f{n}():\n" + "  a\n" * 4 + f"  {c}\n" + "  b\n" * 4 for n, c in enumerate(calls))}

    repo.commit(version("check()", "check()"))
    run((pr := repo.open(version("check()", "skip()"))).opened())
    run(pr.push(version("skip()", "skip()")))
    assert "+6|  skip()" in claude.finder_tasks[1]
