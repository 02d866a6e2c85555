"""Replacing phrases, in whole texts and in live text."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whisper_ane import OptionError, Word
from whisper_ane.text.replacements import Replacer
from whisper_ane.transcribe.retiming import replace_in_words


@pytest.mark.parametrize(
    ("old", "new", "said", "meant"),
    [
        ("don’t", "do not", "I don't know.", "I do not know."),
        ("don't", "do not", "Don’t go.", "Do not go."),
        (unicodedata.normalize("NFD", "café"), "bar", "Le café, oui.", "Le bar, oui."),
        ("café", "bar", unicodedata.normalize("NFD", "Le café."), "Le bar."),
        ("cafe", "bar", unicodedata.normalize("NFD", "café"), unicodedata.normalize("NFD", "café")),
        ("STRASSE", "Weg", "Die Straße.", "Die Weg."),
        ("istanbul", "Istanbul", "İstanbul'da", "Istanbul'da"),
        ("don", "Don", "I don't know don's dondon.", "I don't know Don's dondon."),
        ("5", "five", "5 or 3.5 or 15.", "five or 3.5 or 15."),
        ("c++", "C++", "In c++, not c.", "In C++, not c."),
        ("a.*", "x", "ab a.* c", "ab x c"),
        ("smith, john", "Smith, John", "See smith, john.", "See Smith, John."),
        ("new york", "NYC", "A newyork new  york-based firm", "A newyork NYC-based firm"),
        ("東経", "東京", "私は東経に行く。", "私は東京に行く。"),
        ("ＡＩ", "人工知能", "このAIは", "この人工知能は"),
        ("서을", "서울", "서을에서는 서을대", "서울에서는 서을대"),
        ("محمد", "أحمد", "قال مُحَمَّد، نعم", "قال أحمد، نعم"),
        ("राम", "श्याम", "राम और रामायण", "श्याम और रामायण"),
        ("um", "", "Um, so we left.", "So we left."),
        ("um", "", " Well, um, we left.", " Well, we left."),
        ("um", "", "It was, um, the, um, best um one.", "It was the best one."),
        ("um", "", "We left, um. Um. Um, um, then, um?", "We left. Then?"),
        ("um", "", 'He said, "Um, no." (um) Yes — um — no.', 'He said, "No." Yes — no.'),
        ("uh", "", "Uh-huh, uh, yes.", "Uh-huh, yes."),
        ("euh", "", "Alors, euh ? Oui.", "Alors ? Oui."),
        ("eh", "", "¿Eh? Bueno, eh, sí.", " Bueno, sí."),
        ("えーと", "", "えーと、私は、えーと、行きます。", "私は、行きます。"),
    ],
)
def test_a_rule_does_what_its_writer_meant(old, new, said, meant):
    assert Replacer({old: new})([said]) == [meant]


def test_the_longest_phrase_wins_once_and_unused_rules_are_known():
    replacer = Replacer({"new": "old", "new york": "York", "york": "Leeds", "Paris": "Rome"})
    assert replacer([" new", " york,", " new"]) == [" York,", "", " old"]
    assert replacer.unused == ["york", "Paris"]


@pytest.mark.parametrize("rules", [["a"], {"a": 1}, {" ": "a"}, None])
def test_other_things_than_rules_are_refused(rules):
    with pytest.raises(OptionError, match="replacements cannot be"):
        Replacer(rules)


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            ["oh", "conko", "conko,", "Um,", "um", "um.", "you", "know,", "the,", "So", "so.", "a"]
        )
    ),
    st.sets(st.sampled_from(["oh conko", "oh", "conko a a", "um", "you know"])),
)
def test_text_that_comes_word_by_word_ends_the_same(words, phrases):
    replacer = Replacer({old: "" if old[0] in "uy" else old.upper()[:4] for old in phrases})
    committed, pending = [], []
    for word in words:
        pending.append(f" {word}")
        count = replacer.settled(pending)
        committed += replacer(pending[:count])
        del pending[:count]
    assert committed + replacer(pending) == replacer([f" {word}" for word in words])


def test_only_the_start_of_a_phrase_is_held_back():
    replacer = Replacer({"oh conko": "Okonkwo"})
    assert [replacer.settled([" I", " met", last]) for last in (" oh", " him")] == [2, 3]


def test_a_name_takes_the_time_of_the_words_that_it_replaces():
    words = [Word(f" {text}", at, at + 1, 0.5) for at, text in enumerate(["a", "oh", "conko", "b"])]
    replaced = replace_in_words(words, Replacer({"oh conko": "Okonkwo"}))
    assert [(w.word, w.start, w.end) for w in replaced] == [
        (" a", 0, 1),
        (" Okonkwo", 1, 3),
        (" b", 3, 4),
    ]
