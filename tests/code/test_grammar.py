import pytest

from bot.code import grammar
from bot.code.functions import functions_around
from bot.code.syntax import breaks_syntax

FUNCTION = "func total() int {\n\treturn 1 // é\n}\n"


@pytest.mark.parametrize("lines_before", [0, grammar.LONGEST_IN_PROCESS])
def test_a_long_text_gets_the_same_answers_as_a_short_one(lines_before):
    text = "package shop\n" + "\n" * lines_before + FUNCTION
    first = lines_before + 2
    assert functions_around("shop.go", text, [first + 1]) == [range(first, first + 3)]
    assert breaks_syntax("shop.go", text, text.replace("}", ""))
    assert not breaks_syntax("shop.go", text, text.replace("1", 'len("\ud800")'))


def test_a_text_that_takes_minutes_to_parse_is_given_up(monkeypatch, caplog):
    monkeypatch.setattr(grammar, "CHILD_CPU_SECONDS", 0.3)
    text = "def total():\n    return 1\n" + "# a line\n" * 100_000
    assert functions_around("shop.py", text, [2]) == []
    assert grammar.fits_grammar(text, "python") is None and "could not be parsed" in caplog.text


def test_the_child_runs_no_code_of_the_checkout_under_review(tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    assert grammar.fits_grammar("x = 1\n" * 2000, "python") is True
