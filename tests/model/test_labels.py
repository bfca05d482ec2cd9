"""Labels as programs and people save them."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from han_model import UsageError
from han_model.evaluation.label_sets import agree
from han_model.evaluation.labels import canonical, join_columns, parse_label
from han_model.evaluation.targets import make_targets


def read(labels, classes=None, task=None):
    """Each label's classes, as `a+b`, or None; and whether the corpus is multi-label."""
    targets = make_targets(labels * 4, classes, task)
    rows = targets[np.arange(len(labels))]
    found = ["+".join(np.array(targets.classes)[row > 0.5]) for row in rows]
    named = zip(found, targets.labelled, strict=False)
    return [one if labelled else None for one, labelled in named], targets.multi_label


@pytest.mark.parametrize(
    "both, one, none",
    [
        ('["a", "b"]', '["b"]', "[]"),
        ("['a', 'b']", "['b']", "['']"),
        ("[u'a', u'b']", "[u'b']", "[ ]"),
        ("['a'\n 'b']", "['b']", "[]"),
        ("('a', 'b')", "('b',)", "()"),
        ("{'b', 'a'}", "{'b'}", "set()"),
        ("[np.str_('a'), np.str_('b')]", "[np.str_('b')]", "[]"),
        ("array(['a', 'b'], dtype='<U1')", "array(['b'], dtype=object)", "array([], dtype=object)"),
        ('c("a", "b")', "b", "character(0)"),
        ("[a, b]", "[b]", "[]"),
        ("{a,b}", "{b}", "[]"),
        ("a; b", '["b", "b"]', '{"a": 0}'),
        ('{"a": 1.0, "b": 1.0}', '{"a": 0.0, "b": 1.0}', '{"a": 0.0, "b": 0.0}'),
        ("{'a': True, 'b': True}", "{'a': False, 'b': np.True_}", '{"a": "no"}'),
    ],
)
def test_several_labels_in_a_cell(both, one, none):
    assert read([both, one, none, "", "nan"]) == (["a+b", "b", "", None, None], True)


@given(st.lists(st.text(min_size=1).filter(lambda name: name == name.strip()), max_size=4))
def test_any_names_come_back_from_their_printed_form(names):
    names = [name for name in names if not name.endswith("\0")]  # NumPy would drop it
    for text in (repr(names), repr(tuple(names)), str(np.array(names)), json.dumps(names)):
        assert list(parse_label(text).items) == names


@pytest.mark.parametrize("name", ["[deleted]", "(0, 5]", "(none)", "(1)", "('a')", "[" * 9999])
def test_a_name_in_brackets_stays_a_name(name):
    assert read([name, "b"]) == ([name, "b"], False)


@pytest.mark.parametrize(
    "spell",
    [
        json.dumps,
        lambda row: str(np.array(row)),
        lambda row: str(np.array(row, float)),
        lambda row: str(np.array(row, bool)),
        lambda row: repr(tuple(row)),
        lambda row: " ".join(map(str, row)),
        lambda row: "{" + ",".join(map(str, row)) + "}",
        lambda row: repr(list(np.array(row))),
        lambda row: json.dumps(list(map(str, row))),
    ],
)
def test_multi_hot_and_one_hot_lists_are_read_by_position(spell):
    several, single = [[0, 1, 1], [1, 0, 0], [0, 0, 0]], [[0, 0, 1], [1, 0, 0], [0, 1, 0]]
    assert read(list(map(spell, several))) == (["1+2", "0", ""], True)
    assert read(list(map(spell, single)), list("zyx")) == (["x", "z", "y"], False)
    assert not make_targets(list(map(spell, single)) * 2).soft.any()


def test_probabilities_by_position_are_soft():
    targets = make_targets(["[0.25, 0.75]", "[9.e-01 1.e-01]"] * 2)
    assert (targets.classes, targets.multi_label, targets.soft.all()) == (["0", "1"], False, True)
    assert targets[np.arange(2)] == pytest.approx(np.array([[0.25, 0.75], [0.9, 0.1]]))


def test_lists_of_class_numbers_are_not_vectors():
    assert read(["[0, 2]", "[0, 1]", "[1.0, 2]"]) == (["0+2", "0+1", "1+2"], True)
    assert read(['["0"]', '["0", "1"]']) == (["0", "0+1"], True)
    assert read(["[0]", "[0, 1]"], ["0", "1", "2"]) == (["0", "0+1"], True)


@pytest.mark.parametrize(
    "labels, classes, cause",
    [
        (["[0]", "[0, 1]", "[1]"], None, "ambiguous: lists of only 0 and 1 in differing lengths"),
        (["[0, 1]", "[]"], None, "differing lengths"),
        (["[0, 1, 0]", "[1, 0, 0, 0]"], None, "differing lengths"),
        (["[1, 0, 0]", "[0, 1, 1]", "[NaN, 1, 1]"], None, "but one is .nan, 1, 1"),
        (["[1, -1, -1]", "[-1, 1, 1]"], None, "must be from 0 to 1"),
        (["[0, 1, 0]", "[1, 0, 0]"], ["a", "b"], "lists of 3 numbers.* 2 classes"),
        (["a|b", "b|c", "a", "b", "c"], None, "ambiguous: 'a|b' may be one class"),
    ],
)
def test_an_ambiguous_form_says_so(labels, classes, cause):
    with pytest.raises(UsageError, match=cause):
        read(labels, classes)


def test_the_task_says_whether_names_with_separators_are_classes():
    assert read(["a|b", "c"], task="multi_label") == (["a+b", "c"], True)
    assert read(names := ["a|b", "b|c", "a", "b", "c"], task="classify") == (names, False)
    assert read(names := ["Home, Garden", "Home", "Garden", "Food, Drink"]) == (names, False)


def test_spellings_of_a_class_are_one_class():
    assert read(["1", "1.0", "+1", "-0.0", "0", "-1.0", "-1"])[0] == [*"11100", "-1", "-1"]
    assert read(["True", "true", "FALSE", "false"])[0] == ["true", "true", "false", "false"]
    assert read(["caf\u00e9", "cafe\u0301", "tea"])[0] == ["caf\u00e9", "caf\u00e9", "tea"]
    assert read(names := ["True", "False"])[0] == names
    assert read(names := ["01", "1", "1.1", "1.10"], task="classify")[0] == names


@given(st.text("+-01.eTrue ", max_size=6))
def test_the_canonical_form_is_its_own(name):
    assert canonical(canonical(name)) == canonical(name)


def test_an_older_models_labels_still_match():
    assert read(["true", "FALSE"], ["False", "True"])[0] == ["True", "False"]
    assert read(["1", "0", "[1]"], ["0.0", "1.0"])[0] == ["1.0", "0.0", "1.0"]
    for classes in (["1", "1.0"], ["['a', 'b']", "['a']"], ["NA", "1"], ["<NA>", "a"]):
        assert read(classes, classes) == (classes, False)


def test_a_word_for_missing_is_a_class_only_among_names():
    assert read(["1", "0", "NA", "None", "<NA>"])[0] == ["1", "0", None, None, None]
    assert read(["EU", "NA", "None", "#N/A"])[0] == ["EU", "NA", "None", None]
    assert make_targets(["1.5", "NA", "2"]).scale


@pytest.mark.parametrize("yes, no", [('{"FOOD": 1.0}', '{"FOOD": 0.0}'), ('["FOOD"]', "[]")])
def test_one_class_and_its_absence_make_a_yes_or_no_model(yes, no):
    classes = ["FOOD", "not FOOD"]
    assert read([yes, no, "not FOOD"]) == ([*classes, "not FOOD"], False)
    assert read([yes], classes) == (["FOOD"], False)
    assert not make_targets([yes, no] * 2).soft.any()


def test_label_columns():
    def joined(*rows):
        return [join_columns(dict(zip("abc", row, strict=True))) for row in rows]

    marks = joined(["1", "0", "1.0"], ["", "x", None], ["False", "no", "0"], ["", None, "NaN"])
    assert read(marks) == (["a+c", "b", "", None], True)
    assert read(joined("100", "010", "001")) == (["a", "b", "c"], False)
    assert read(joined(["tea", "jam", ""], ["jam", "", ""])) == (["jam+tea", "jam"], True)
    for row in (["1", "-1", "0"], ["1", "maybe", "0"]):
        with pytest.raises(UsageError, match=f"'b' holds '{row[1]}'"):
            joined(row)


def test_labels_agree_by_meaning():
    assert agree("1", "1.0") and agree("['a', 'b']", "b; a") and agree("a", '{"a": 1, "b": 0}')
    assert not (agree("a", "b") or agree("[0, 1, 0]", "[1, 0, 0]") or agree("[0]", "[0, 1]"))
