# ruff: noqa: E501
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whisper_ane.text.dictation import Term, Writer, dictated, without_fillers
from whisper_ane.text.numbers import in_digits
from whisper_ane.text.tables import TABLES
from whisper_ane.text.words import split_words

# What Whisper heard, and what is typed. A line without an arrow must stay as it is.
CASES = {
    "en": """
        1, 5, 2, 3, 6 => 15236
        One five one three six. => 15136.
        One, five, two, one, three. => 15213.
        1. 5. 2. 1. 3. => 15213.
        1-5-1-1-6. => 15116.
        1-6063 => 16063
        One-five-two-oh-six => 15206
        fifteen two seventeen => 15217
        6-8-3-5041 => 683-5041
        8-03-234-5972 => 803-234-5972
        412, 687, 9526. => 412-687-9526.
        Call me on five two one oh two six eight, please. => Call me on 5210268, please.
        My zip code is 152 17 and I live here. => My zip code is 15217 and I live here.
        It is oh seven double five, three one. => It is 075531.
        Ring 683-5041 or 1-800-555-1234, or write to 15217-1234.
        On May 5, 1984, or 3-15-1984, or 2024-03-15.
        Pages 10-20 of 1,000, in 1990-1995, cost 2.50.
        50-100.
        5, 10, 15, 20.
        Read chapters 2, 5, 7, 8 and 9.
        One, two, three.
        He counted 1, 2, 3, 4, 5, 6, 7, 8, 9, 10.
        One of the three said, oh, no one knows the first two or three.
        Oh, one more thing: a thousand thanks, and a million more.
        Twenty-three people paid five dollars. => 23 people paid 5 dollars.
        A hundred and five of two million, or 3 million. => 105 of 2 million, or 3 million.
        It grew two point five percent, to 3 point 5. => It grew 2.5 percent, to 3.5.
        Sixty thousand came in nineteen eighty-four. => 60,000 came in 1984.
        In nineteen oh five, at ten thirty. => In 1905, at 10:30.
        On May fifth, the twenty-first day. => On May 5th, the 21st day.
        We may first take a thirty second break, at that point.
        Um, so I was, uh, going home. => So I was going home.
        Well, um, I think so, uh. Yes. => Well, I think so. Yes.
        Fever, um, chills. Uh... and a cough. => Fever, chills. And a cough.
        Um. =>
        Uh huh. Uh-huh, uh-uh, hmm. => Uh-huh. Uh-huh, uh-uh, hmm.
        She left UM for the ER with an umbrella.
        Hello comma how are you question mark => Hello, how are you?
        Hello, comma. How are you? Question mark. => Hello, how are you?
        Dear Ana, comma, new line, thank you, period. => Dear Ana,|Thank you.
        That is all. New paragraph. Next, newline, more. => That is all.||Next|More.
        I am late period we will start period => I am late period we will start.
        I will come period we can start at 9 a.m. period => I will come. We can start at 9 a.m.
        He said open quote hello close quote. => He said “hello”.
        It is, open parenthesis, I think, close parenthesis, well hyphen known. => It is (I think) well-known.
        The trial period ended.
        The cooling period ended after a long period.
        When was your last period? He has colon cancer.
        We sell a new line of shoes. Put a comma there, and come to a full stop.
    """,
    "de": """
        Hallo Komma wie geht es dir Fragezeichen => Hallo, wie geht es dir?
        Ich komme, äh, um drei Uhr Punkt neuer Absatz danke. => Ich komme, um 3 Uhr.||Danke.
        Null eins sieben zwo, drei vier. => 017234.
        Dreiundzwanzig Leute, zwei Komma fünf Prozent. => 23 Leute, 2,5 Prozent.
        Er kam um eine Million, und das ist ein wichtiger Punkt.
    """,
    "fr": """
        Bonjour virgule ça va point d'interrogation => Bonjour, ça va ?
        Euh, merci point à la ligne vingt et un jours. => Merci.|21 jours.
        zéro six douze trente-quatre cinquante-six soixante-dix-huit => 06 12 34 56 78
        Un point de vue neuf, à quel point, pour cent.
    """,
    "es": """
        Hola coma tengo treinta y dos años punto y aparte gracias. => Hola, tengo 32 años.||Gracias.
        Eh, dos ocho cero uno tres. => 28013.
        A las tres en punto, un hombre estaba en el punto de partida.
    """,
    "ru": "Ну, um, один два три, new line, 1, 5, 2, 1, 7.",
    "zh": "我有三本书，你呢？",
}
ROWS = [(code, line.strip()) for code in CASES for line in CASES[code].strip().splitlines()]
COMMON = {"how", "yesterday", "the", "then", "we"}


def is_common(word):
    return word.lower() in COMMON


def typed(pieces, table=TABLES["en"], before=None, after=None):
    writer = Writer(before, is_common)
    writer.table = table
    terms = [term for piece in pieces for term in writer.write(list(map(Term, piece)))]
    return "".join(term.text for term in [*terms, *writer.end(after=after)])


@pytest.mark.parametrize(("language", "row"), ROWS)
def test_what_is_typed(language, row):
    heard, arrow, wanted = row.partition(" =>")
    wanted = wanted.replace("|", "\n") if arrow else f" {heard}"
    if language not in TABLES:
        assert dictated(f" {heard}", language) == wanted
        return
    words = split_words(f" {heard}")
    assert typed([words], TABLES[language]) == wanted
    assert typed([[word] for word in words], TABLES[language]) == wanted


@settings(max_examples=150)
@given(st.sampled_from(list(TABLES)), st.data())
def test_the_text_does_not_depend_on_the_pieces(language, data):
    words = st.sampled_from(split_words(CASES[language].replace("\n", " ").replace("=>", "")))
    pieces = data.draw(st.lists(st.lists(words.map(lambda word: f" {word.strip()}"), max_size=4)))
    whole = [[word for piece in pieces for word in piece]]
    assert typed(pieces, TABLES[language]) == typed(whole, TABLES[language])


def test_a_user_adds_commands_and_takes_one_away():
    own = {"smiley": ":-)", "next item": "\\n- ", "like": "", "comma": "comma", "at sign": "@"}
    heard = " Buy, next item, like milk smiley. Comma ana at sign example"
    assert typed([split_words(heard)], TABLES["en"].extended(own)) == (
        " Buy\n- Milk :-). Comma ana@example"
    )


@pytest.mark.parametrize(
    ("before", "heard", "after", "wanted"),
    [
        ("I met him ", " Yesterday.", " and we talked.", "yesterday"),
        ("I met him", " Yesterday.", "and we talked.", " yesterday "),
        ("I met ", " Dov,", ", who left.", "Dov"),
        ("I met ", " the man.", " I know.", "the man"),
        ("So ", " I left.", "", "I left."),
        ("It rained. ", " we left", "The end.", "We left. "),
        ("Ask Dr.", " Lee.", "\nNext", " Lee."),
        ("", " ...then iPhones?", None, "Then iPhones?"),
        ("Notes:\n- ", " the milk.", None, "The milk."),
        ("He came (", " Yesterday.", ") too.", "yesterday"),
        ('He said "', " Then.", '" too.', "then"),
        ("See ", " the U.S.", " and more.", "the U.S."),
        (None, " We left.", " and so on", " We left"),
        ("我今天", "去了学校。", "，然后回家。", "去了学校"),
        ("I met him ", "", "and", ""),
    ],
)
def test_text_fits_its_place(before, heard, after, wanted):
    assert typed([split_words(heard)], before=before, after=after) == wanted


def test_the_parts_alone():
    assert in_digits(" Um, one oh double two, or twenty-one.", "en") == " Um, 1 0 22, or 21."
    assert without_fillers(" Um, one new line.", "en") == " One new line."
