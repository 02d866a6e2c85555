"""Words and sentences in any script."""

import unicodedata

import regex

# These scripts have no spaces between words, so each character counts as one.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_OPENERS = r"\p{Ps}\p{Pi}¿¡"
# Thai and Lao write some vowels before their consonant, and other signs lean on the one before.
_SYLLABLE = rf"[{_OPENERS}]*(?=[{UNSPACED}])[เ-ไເ-ໄ]?\X(?:(?=[ะาๆฯະາゃゅょっャュョッー々])\X)*"
_UNIT = regex.compile(rf"\s*(?:{_SYLLABLE}|(?:(?![{_OPENERS}]*[{UNSPACED}])\S)+)")
_OPENING_MARKS = regex.compile(rf"\s*[{_OPENERS}]+")
_SENTENCE_END = regex.compile(r"[.!?…。！？؟।]\W*$")
# An initial, letters with periods between them, and short forms that a name or a noun follows.
_ABBREVIATION = regex.compile(
    r"(?:^|[^\w.'’])(?:(?!I\.)\p{Lu}|\p{L}(?:\.\p{L})+|(?i:"
    r"mr|mrs|ms|dr|prof|st|mt|gen|col|lt|sgt|capt|rev|sen|gov|vs|approx|vol|dept|cf"
    r"|bzw|ca|hr|fr|nr|ggf|evtl|inkl|vgl|sog|mme|mlle|sr|sra|srta|dra|dott|dhr|mevr|ул|им|проф"
    r"))\.$"
)


def split_words(text: str) -> list[str]:
    """Each keeps the space before it. Marks that stand alone join the word that they go with."""
    words: list[str] = []
    opening = ""
    for unit in _UNIT.findall(text):
        if spelling(unit):
            words.append(opening + unit)
            opening = ""
        elif words and not opening and not _OPENING_MARKS.fullmatch(unit):
            words[-1] += unit
        else:
            opening += unit
    if opening:
        words[-1:] = ["".join(words[-1:]) + opening]
    return words


def spelling(word: str) -> str:
    """What two writers of a word agree on: its letters and digits, without case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word).casefold()))


def is_unspaced(text: str) -> bool:
    return bool(regex.search(f"[{UNSPACED}]", text))


def is_abbreviation(word: str) -> bool:
    return bool(_ABBREVIATION.search(word))


def ends_sentence(word: str, following: str = "") -> bool:
    if not _SENTENCE_END.search(word) or is_abbreviation(word):
        return False
    first = next(filter(str.isalnum, following), "")
    return not (word.endswith(".") and first.islower())  # an abbreviation that is not listed


def graphemes(text: str) -> list[str]:
    """Letters with their combining marks."""
    return regex.findall(r"\X", text)
