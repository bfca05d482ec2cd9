"""Ways of writing one text that must give the same words and sentences."""

import html
import random
import sys
import unicodedata
from html.entities import html5

import pyarrow as pa
import pytest

from han_model.text.normal import normal_texts
from han_model.text.punkt import Punkt
from han_model.text.segmenter import Segmenter


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter(Punkt())


def reading(segmenter, text):
    segments = segmenter(pa.array([text]))
    return segments.keys.tolist(), segments.batch.sentence_offsets.tolist()


def words(segmenter, text):
    segments = segmenter(pa.array(["before &amp; after", text]).slice(1))
    return [segments.word(index) for index in range(len(segments.keys))]


@pytest.mark.parametrize(
    "plain, variant",
    [
        ("cliché, naïve", "cliche\u0301, nai\u0308ve"),
        ("영화 좋다", unicodedata.normalize("NFD", "영화 좋다")),
        ("Việt Việt", "Viê\u0323t Vie\u0302\u0323t"),
        ("がっこう ガイド", "か\u3099っこう ｶﾞｲﾄﾞ"),
        ("terrific office, ijs", "terriﬁc oﬃce, ĳs"),
        ("سلام", "ﺳﻼﻡ"),
        ("A film, 1,000. It is!", "Ａ　ｆｉｌｍ，　１，０００．　Ｉｔ　ｉｓ！"),
        ("房号301, 2个人(好)!\n\nok", "房号301，2个人（好）！ok"),
        ("great fun", "𝐠𝐫𝐞𝐚𝐭 ⓕⓤⓝ"),
        ("wonderful film", "\ufeffwon\u00adder\u200bful\u200e fi\u2060l\u200dm"),
        ("❤ it", "❤️ it"),
        ("so... well-made", "so… well‑made"),
        ("a \"fine\" 'film'", "a “fine” ‘film’"),
        *(("I don't", f"I don{apostrophe}t") for apostrophe in "’ʼ‘`´′＇\x92"),
        ("I can't, it's John's. DON'T", "I ca n't, it 's John ’s. DO N'T"),
        ("we'll, they've, I'm, don't", "we 'll, they &apos;ve, I `m, don 't"),
        ("ışık iyi iyi", "IŞIK İYİ " + "İyi".lower()),
        ("Straße οδός", "STRASSE ΟΔΌΣ"),
        ('"Café" & fun. It\'s', "&quot;Caf&eacute;&#34; &amp fun.&nbsp;It&#x27;s"),
        ('"It\'s" – a <3', "&amp;quot;It&#146;s&amp;amp;quot; &#150; a &lt;3"),
        ("It is untrue. So", "It <EM>is</EM> <a href='x>y' download>un</a>true.<!-- a > b --> So"),
        ("a b", 'a<img\nsrc=x.png alt="">b'),
        ("One\n\ntwo\n\nthree", "<!DOCTYPE html><h1>One</h1><ul><li class=x>two<li>three</ul>"),
        ("One two", "One<script>if (a<b) c()</script><style>p {}</style>two"),
        ("One\n\ntwo", "One&lt;br /&gt;two"),
        ("It ended. We left!! I met Mr. Smith", "It ended.We left!!I met Mr.Smith"),
    ],
)
def test_a_variant_reads_as_the_plain_text(segmenter, plain, variant):
    assert reading(segmenter, variant) == reading(segmenter, plain)


@pytest.mark.parametrize(
    "text",
    [
        "a < b and c > d",
        "a <b and c> d",
        "if a<b && c==1 || d>2",
        "if a<b and c==1 or d>2",
        "List<String> <ann@example.org> <3 <a@b.c>",
        "<p class='never closed> <!-- nor this",
        "AT&T &nonsense; ?a=1&copy=2 &#; &",
        "10² ½ Brand™ ㅋㅠ น้ำ 好……",
        "the letter 's' and 'd-day', a `tick`",
        "ann@mail.Example.org www.Example.com Example.Com/a os.Exit(1) ASP.Net file.PDF",
    ],
)
def test_what_only_looks_like_a_variant_stays(text):
    assert normal_texts([text]) == [text]


def test_spans_hold_the_words_as_written(segmenter):
    text = "<p><b>Do</b> n't\u00ad &quot;ﬁ<i>x</i>&quot; cafe\u0301.It，2 ❤️</p>"
    expected = ["Do</b> n't", "&quot;", "ﬁ<i>x", "&quot;", "cafe\u0301", ".", "It", "，", "2", "❤️"]
    assert words(segmenter, text) == expected
    assert segmenter(pa.array([text])).normal_word(2) == "fix"


def test_every_entity_is_its_character():
    names = [f"&{name} " for name in html5] + [f"&#{code};" for code in range(32, 1000)]
    names.remove("&#127;")  # which Python drops
    assert normal_texts(names) == normal_texts([html.unescape(name) for name in names])


def test_every_character_is_the_same_composed_and_decomposed():
    characters = [
        c for c in map(chr, range(sys.maxunicode)) if unicodedata.normalize("NFD", c) != c
    ]
    decomposed = [unicodedata.normalize("NFD", character) for character in characters]
    assert normal_texts(decomposed) == normal_texts(characters)


def test_every_character_is_read_the_same_in_a_long_text():
    """There, 64 bytes are searched at once, and some scripts are passed over."""
    texts = [f"a{chr(code)}" for code in range(0x800, 0xD800)] + [*map(chr, range(0x800))]
    escaped = ["".join(f"&#{ord(c)};" if c > "\xa0" else c for c in text) for text in texts]
    assert normal_texts(texts) == normal_texts(escaped)


def test_random_letters_and_marks_agree_with_unicodedata():
    pool = "aeoAu êơǖ\u0301\u0302\u0308\u031b\u0323\u0328\u0344αᾳ\u0345\u0313가각\u1100\u1161\u11a8"
    pool += "かｶﾞ\u3099क़\u093c\u094d\u0b47\u0b3e\u0f73\u0f71ب\u0651\u064eﬁＡ𝐚ſẛ"
    rng = random.Random(0)
    texts = ["".join(rng.choices(pool, k=rng.randrange(12))) for _ in range(5000)]
    assert normal_texts(texts) == [unicodedata.normalize("NFKC", text) for text in texts]


def disguise(token, rng):
    def disguised(letter):
        wide = chr(ord(letter) + 0xFEE0) if letter.isascii() and letter.isalnum() else letter
        ways = letter, letter, wide, f"&#{ord(letter)};", unicodedata.normalize("NFD", letter)
        return rng.choice(ways)

    return rng.choice(["", "", "\u00ad", "<b>", "\u200b"]).join(map(disguised, token))


def test_random_disguises_change_neither_words_nor_sentences(segmenter):
    pool = [
        "Mr.",
        "It",
        "don't",
        "end.",
        "Café",
        "7/10",
        "영화",
        "好。",
        "(so)",
        "no!!",
        '"Go."',
        "a",
    ]
    rng = random.Random(0)
    for _ in range(300):
        plain, variant, expected = "", "", []
        for chunk in rng.choices(pool, k=8):
            tokens = [disguise(token, rng) for token in words(segmenter, chunk)]
            plain += chunk + " "
            variant += rng.choice(["", "</i>"]).join(tokens) + rng.choice([" ", "&nbsp;", "<u> "])
            expected += tokens
        assert reading(segmenter, variant) == reading(segmenter, plain), variant
        assert words(segmenter, variant) == expected


@pytest.mark.parametrize(
    "piece", ["<a x='", "<!--", "<script>", "&amp;amp", "\u0301", "a.Bc", "!A "]
)
def test_a_million_unfinished_things_do_not_take_quadratic_time(segmenter, piece):
    assert segmenter(pa.array([piece * 10**6 + " end"])).word(-1) == "end"


def test_an_older_vocabulary_may_hold_a_word_twice_or_hold_none():
    vocabulary = ["\u00ad", "ﬁlm", "film", "ʼtis", "cafe\u0301", "café", "good"]
    segments = Segmenter(Punkt(), vocabulary, respelling=True)(pa.array(["film café good goood"]))
    assert segments.batch.ids.tolist() == [2, 5, 7, 7]


def test_punkt_learns_from_the_normal_text():
    texts = [
        f"<p>See <b>abt.</b> the pump {n} now.</p><p>It is by the valve.</p>" for n in range(99)
    ]
    assert "abt" in Punkt.learn(texts).abbreviations
