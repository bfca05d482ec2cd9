import os
import random
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from nltk.tokenize.punkt import PunktSentenceTokenizer, save_punkt_params

from han_model import UsageError
from han_model.text.batch import concatenate
from han_model.text.normal import normal_texts
from han_model.text.punkt import PARAGRAPH_END, Punkt
from han_model.text.scanner import MAX_SENTENCE_WORDS
from han_model.text.segmenter import Segmenter
from tests.model.oracle import nltk_parameters, oracle_words
from tests.support import example_texts


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter(Punkt(), ["don't", "Café", "好", "!!", "."])


def sentences(segmenter, text):
    segments = segmenter(pa.array([text]))
    bounds = segments.batch.sentence_offsets
    spans = zip(segments.spans[bounds[:-1], 0], segments.spans[bounds[1:] - 1, 1], strict=True)
    return [text.encode()[start:end].decode() for start, end in spans]


def words(segmenter, text):
    segments = segmenter(pa.array([text]))
    return [segments.word(index) for index in range(len(segments.keys))]


@pytest.mark.parametrize(
    "expected",
    [
        ["It ended.", "We left!", "Why?"],
        ["Mr. Smith met Dr. J. Jones at 3.30 today.", "They talked."],
        ['She said "Go."', "He went (slowly.)", "Done"],
        ["Это хорошо.", "Очень хорошо!"],
        ["यह अच्छा है।", "बहुत अच्छा।"],
        ["هل هو جيد؟", "نعم"],
    ],
)
def test_sentences_between_spaces(segmenter, expected):
    assert sentences(segmenter, " ".join(expected)) == expected


@pytest.mark.parametrize(
    "expected",
    [
        ["房间很好。", "早餐呢？！", "“不错。”", "价格3.5元"],
        ["「すごい！」", "と言った。"],
        ["很好!", "下次再来.", "真的"],
    ],
)
def test_chinese_and_japanese_sentences(segmenter, expected):
    assert sentences(segmenter, "".join(expected)) == expected


@pytest.mark.parametrize(
    "gap", ["\n\n", "\r\n\r\n", "\r\r", "\n \t\n", "<br />", "<BR>", "<br/><br/>", "\u2029"]
)
def test_a_paragraph_ends_a_sentence(segmenter, gap):
    assert sentences(segmenter, f"see Mr.{gap}next part") == ["see Mr.", "next part"]


@pytest.mark.parametrize("gap", ["\n", "\r\n", "\n  "])
def test_a_wrapped_line_does_not(segmenter, gap):
    assert len(sentences(segmenter, f"one{gap}Two{gap}three")) == 1


@pytest.mark.parametrize(
    "text, expected",
    [
        ("Don’t pay $1,000.50... 7/10!!!", ["Don’t", "pay", "$", "1,000.50", "...", "7/10", "!!!"]),
        ("'well-made'", ["'", "well", "-", "made", "'"]),
        ("很好ok的カタ", ["很", "好", "ok", "的", "カ", "タ"]),
        ("cafe\u0301 नमस्ते 👍❤️", ["cafe\u0301", "नमस्ते", "👍", "❤️"]),
        ("a<<br>b <b> <c>", ["a", "<", "b", "<", "c", ">"]),
        ("\x00 \u200b<br />", []),
    ],
)
def test_words(segmenter, text, expected):
    assert words(segmenter, text) == expected


def test_ids_ignore_case_apostrophe_style_and_the_length_of_a_run(segmenter):
    batch = segmenter(pa.array(["DON’T CAFÉ 好 !!!!! ! other."])).batch
    assert batch.ids.tolist() == [1, 2, 3, 4, 0, 0, 5]


def test_an_overlong_sentence_is_split_and_loses_nothing(segmenter):
    batch = segmenter(pa.array(["word " * (2 * MAX_SENTENCE_WORDS + 7)])).batch
    assert np.diff(batch.sentence_offsets).tolist() == [MAX_SENTENCE_WORDS] * 2 + [7]


@pytest.mark.parametrize(
    "piece, times, count",
    [
        ("a", 10**6, 1),
        (".", 10**6, 1),
        ("Yes. ", 10**5, 10**5),
        ("a.", 10**5, 1000),
        ("好.", 10**5, 10**5),
    ],
)
def test_huge_documents(segmenter, piece, times, count):
    assert segmenter(pa.array([piece * times])).batch.document_offsets[-1] == count


def test_sentence_ends_agree_with_nltk(sentiment):
    """Random runs of the tokens that Punkt finds hard, and the example reviews."""
    hard = (
        'Mr. etc. U.S. J. a. 3. 10. ... e.g. The the Smith However it ? ! end. end? no! ) , "Yes."'
    )
    rng = random.Random(0)
    texts = [" ".join(rng.choices(hard.split(), k=12)) for _ in range(400)] + example_texts()
    oracle = PunktSentenceTokenizer(nltk_parameters(sentiment.checkpoint.punkt))
    for text in texts:
        paragraphs = [paragraph.strip() for paragraph in PARAGRAPH_END.split(text)]
        expected = [one for paragraph in paragraphs for one in oracle.tokenize(paragraph)]
        assert sentences(sentiment.segment, text) == expected


def test_learning_finds_abbreviations_and_leaves_ordinary_words():
    rng = random.Random(0)
    nouns = ["pump", "valve", "engine", "filter"]
    texts = [
        "See abt. the {} now. The {} is by the {}.".format(*rng.choices(nouns, k=3))
        for _ in range(100)
    ]
    learnt = Punkt.learn([*texts, "We paid the fee. then we left."])
    assert "abt" in learnt.abbreviations
    assert "fee" not in learnt.abbreviations
    assert sentences(Segmenter(learnt), "See abt. the fee. Go.") == ["See abt. the fee.", "Go."]


@pytest.mark.parametrize("texts", [[], ["no stops here"], ["好。"], ["Mr. X"], ["a. b"]])
def test_learning_from_next_to_nothing(texts):
    assert "mr" in Punkt.learn(texts).abbreviations


def test_a_language_that_is_not_installed_is_named():
    with pytest.raises(UsageError, match="klingon"):
        Punkt.learn(["A text."], "klingon")


def test_an_installed_language_is_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr("nltk.data.path", [str(tmp_path)])
    (folder := tmp_path / "tokenizers/punkt_tab/elvish").mkdir(parents=True)
    save_punkt_params(nltk_parameters(Punkt(["elv"])), str(folder))
    assert Punkt.learn(["A text."], "elvish").abbreviations == ["elv"]


PIECES = [
    *"aZ9.?!,'\"()-<>/&;=`@[{ \t\n\r好。」，é١\u0301\u00adﬃ…“👍\U000e0041\U0010ffff\x00\x7f",
    *("<br", "<b", " />", "br>", "<!--", "-->", "<script>", "</script>", "&amp", "&#", "&lt;"),
    *("Mr.", "..", " n't", "The", " ", "  ", "end. ", "absolute", "Uncharacteristi"),
]


def random_texts(rng, count, longest):
    """Of a few kinds of piece, so that long runs of ASCII are as likely as a mixture."""
    pieces = rng.sample(PIECES, rng.choice([3, 6, 12, len(PIECES)]))
    return ["".join(rng.choices(pieces, k=rng.randrange(longest))) for _ in range(count)]


def test_the_short_cuts_change_nothing():
    """A text of under 80 bytes, by itself, is too short for them."""
    rng, segmenter = random.Random(0), Segmenter(Punkt(collocations=[["end", "the"]]))
    for _ in range(400):
        texts = [text for text in random_texts(rng, 10, 25) if len(text.encode()) < 80]
        together = segmenter(pa.array([*texts, " " * 80]))
        alone = [segmenter(pa.array([text])) for text in [*texts, ""]]
        assert together.keys.tolist() == [key for one in alone for key in one.keys], texts
        expected = concatenate([one.batch for one in alone]).sentence_offsets
        assert together.batch.sentence_offsets.tolist() == expected.tolist(), texts


def fuzz(rounds, seed=0):
    """The words are the oracle's, and each span holds its word as that was written."""
    rng, segmenter = random.Random(seed), Segmenter(Punkt(), ["The", "aaa"], respelling=True)
    keys = {}
    for _ in range(rounds):
        texts = random_texts(rng, rng.randrange(9), 60)
        segments = segmenter(pa.array(["before", *texts], pa.string()).slice(1))
        assert (np.diff(segments.batch.sentence_offsets) > 0).all()
        bounds = segments.batch.word_offsets()
        for number, normal in enumerate(normal_texts(texts)):
            own, expected = range(*bounds[number : number + 2]), oracle_words(normal)
            assert len(own) == len(expected), repr(texts[number])
            places = [
                segments.bounds[number],
                *segments.spans[own].flat,
                segments.bounds[number + 1],
            ]
            assert places == sorted(places), repr(texts[number])
            for index, word in zip(own, expected, strict=True):
                assert segments.word(index) == word or normal != texts[number]
                folded = word.casefold().replace("“", '"').replace("，", ",")
                if not word[0].isalnum() and word[0] != "\u0301":  # a run is the same at any length
                    folded = folded[0], folded.replace(folded[0], ""), word.count(word[0]) > 1
                assert keys.setdefault(folded, segments.keys[index]) == segments.keys[index]
    assert len(set(keys.values())) == len(keys)


def test_fuzzing_with_bounds_checks():
    script = "from tests.model.test_segmenter import fuzz; fuzz(1000)"
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, check=True
    )
