import io
import json
import re
from pathlib import Path

import pytest

from tests.support import EXAMPLES, random_checkpoint, records, write_jsonl

TEXT = "The film was superb. The ending was dull. A clever story."
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m\r[blink]"
OUR_COLOURS = re.compile(r"\x1b\[[\d;]*m")


@pytest.fixture
def explain(han, tiny_model, monkeypatch):
    for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("COLUMNS", "140")
    return lambda *arguments, model=tiny_model: han("explain", "--model", model, *arguments)


def pipe(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))


def test_arguments_standard_input_and_a_file_give_the_same_figure(explain, monkeypatch, corpus):
    status, printed, _ = explain(TEXT)
    assert (status, printed.count("|"), "\x1b" in printed) == (0, 3, False)
    pipe(monkeypatch, TEXT.encode())
    assert explain()[1] == printed
    write_jsonl(corpus / "a.jsonl", [*records(20), *[{"id": "007", "text": TEXT}] * 2])
    assert explain("--input", corpus, "--id", "007")[1] == "007: " + printed
    assert re.findall(r"^(d\d+): ", explain("--input", corpus, "--limit", 2)[1], re.M) == [
        "d0",
        "d1",
    ]


def test_the_decisive_words_come_before_the_sentences(explain):
    trained = Path(__file__).parents[1] / "stored" / "format_1" / "model"
    printed = explain("The film was superb and moving, quite clever, dull.", model=trained)[1]
    heading, words, *_ = printed.splitlines()
    assert heading.startswith("good")
    assert re.match(r"Decisive words: (superb|moving|clever) \(\+.*dull \(-[\d.]+\)", words)


def test_a_bar_lies_on_the_side_of_its_sign(explain):
    printed = explain("--input", EXAMPLES, "--limit", 20, model="sentiment")[1]
    bars = re.findall(r"^ *(-*)\|(\+*) +([+-])\d", printed, re.M)
    sides = {(bool(left), bool(right), sign) for left, right, sign in bars if left or right}
    assert sides == {(True, False, "-"), (False, True, "+")}


def test_a_terminal_gets_colour_unless_it_declines(explain, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert re.search(r"\x1b\[[\d;]*48;5;220m\S", explain(TEXT)[1])
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in explain(TEXT)[1]


def test_escape_codes_are_shown_and_not_obeyed(explain, monkeypatch, corpus, tmp_path):
    random_checkpoint([f"a{ESCAPES}", f"b{ESCAPES}"]).save(tmp_path / "model")
    write_jsonl(corpus / "a.jsonl", [{"id": ESCAPES, "text": f"Dull {ESCAPES} film."}])
    monkeypatch.setenv("FORCE_COLOR", "1")
    printed = OUR_COLOURS.sub("", explain("--input", corpus, model=tmp_path / "model")[1])
    assert printed.replace("\n", "").isprintable()
    assert printed.count(r"\x1b[2J") == printed.count("[blink]") == 5


def test_a_text_without_words_is_said_to_have_none(explain):
    assert explain(" ")[:2] == (0, "no label (the text has no words)\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([TEXT, "--input", EXAMPLES], "not both"),
        (["--input", EXAMPLES, "--id", "001", "--id", "absent"], "with the id absent"),
        (["--input", EXAMPLES, "--limit", 0], "1 or more"),
        ([TEXT, "--id", "001"], "give that too"),
        ([TEXT, "--html", EXAMPLES / "page.html"], "cannot write"),
        ([], "--encoding"),
    ],
)
def test_wrong_calls(explain, monkeypatch, arguments, message):
    pipe(monkeypatch, b"caf\xe9")
    status, _, error = explain(*arguments)
    assert (status, message in error) == (2, True)


def test_evaluate_measures_faithfulness_on_a_sample(han, tiny_model, corpus):
    write_jsonl(corpus / "a.jsonl", [{**row, "text": f"{row['text']} " * 6} for row in records(30)])
    call = "evaluate", "--model", tiny_model, "--input", corpus
    found = json.loads(han(*call, "--faithfulness", 12, "--json")[1])["faithfulness"]
    assert (found["documents"], len(found["rankings"])) == (12, 5)
    assert re.search(r"30 of 30 sampled.*leave_one_out", han(*call, "--faithfulness")[1], re.S)
    assert "leave_one_out" not in han(*call)[1]
