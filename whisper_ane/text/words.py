"""Words and sentences in any script."""

import unicodedata

import regex

# These scripts have no spaces between words, so each character counts as one.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
RIGHT_TO_LEFT_MARK = "\u200f"  # invisible
_OPENERS = r"\p{Ps}\p{Pi}¿¡"
# Thai and Lao write some vowels before their consonant, and other signs lean on the one before.
_SYLLABLE = rf"[{_OPENERS}]*(?=[{UNSPACED}])[เ-ไເ-ໄ]?\X(?:(?=[ะาๆฯະາゃゅょっャュョッー々])\X)*"
_UNIT = regex.compile(rf"\s*(?:{_SYLLABLE}|(?:(?![{_OPENERS}]*[{UNSPACED}])\S)+)")
_OPENING_MARKS = regex.compile(rf"\s*[{_OPENERS}]+")
_SENTENCE_END = regex.compile(r"(?:[\p{Sentence_Terminal}…]|(?<=\p{Greek})[;\u037e])\W*$")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]+")
_LEFT_TO_RIGHT = regex.compile(r"\p{Bidi_Class=L}+")
# An initial, letters with periods between them, and short forms that a name or a noun follows.
_ABBREVIATION = regex.compile(
    r"(?:^|[^\w.'’])(?:(?!I\.)\p{Lu}|\p{L}(?:\.\p{L})+|(?i:"
    r"mr|mrs|ms|dr|prof|st|mt|gen|col|lt|sgt|capt|rev|sen|gov|vs|approx|vol|dept|cf"
    r"|bzw|ca|hr|fr|nr|ggf|evtl|inkl|vgl|sog|mme|mlle|sr|sra|srta|dra|dott|dhr|mevr|ул|им|проф"
    r"))\.$"
)
# Articles, prepositions, conjunctions and the like, which make no sense without the next word.
_LEADING_WORDS = {
    "en": "a an the of to in on at by for from with into and or but my your our their its "
    "i we he she they is was are were very",
    "de": "der die das den dem des ein eine einen einem einer eines und oder aber dass im am vom "
    "zum zur beim in von mit für bei nach mein meine sein seine ihre unsere kein keine",
    "fr": "le la les un une des du de au aux à et ou mais que qui en dans sur par pour avec ce "
    "cet cette ces mon ma mes son sa ses notre votre leur je tu il ils ne",
    "es": "el la los las un una unos unas de del al a y e o pero que en con por para sin mi mis "
    "tu su sus se muy",
    "it": "il lo la i gli le un uno una di del della dei delle a al alla da in nel nella con su "
    "per e o ma che",
    "pt": "o a os as um uma de do da dos das em no na nos nas ao à com por para e ou mas que",
    "nl": "de het een van in op met voor naar en of maar dat mijn zijn",
    "ru": "в во к ко с со у о об на по за из от до для без при и а но или что не",
    "uk": "в у з із до на по за від для без і й а але або що не",
    "pl": "w we z ze o u na do od po za dla bez i a ale lub że nie",
    "cs": "v ve k ke s se z ze o u na do od po za pro bez a i ale nebo že",
    "el": "ο η το οι τα του της των τον την ένας μια ένα σε στο στη στην από με για και να",
    "ar": "في من إلى على عن مع و أو أن هذا هذه",
    "he": "של את על עם אל או כי",
}
_LEADS_ON = {language: set(words.split()) for language, words in _LEADING_WORDS.items()}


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


def is_right_to_left(text: str) -> bool:
    """By most of its words, because the first may be a name in another script."""
    count = len(_RIGHT_TO_LEFT.findall(text))
    return count > 0 and count >= len(_LEFT_TO_RIGHT.findall(text))


def is_abbreviation(word: str) -> bool:
    return bool(_ABBREVIATION.search(word))


def leads_on(word: str, language: str | None = None) -> bool:
    """Whether it belongs with the word after it. English is assumed where no language is known."""
    return word.strip().lstrip("\"'“«„¿¡([ ").lower() in _LEADS_ON.get(language or "en", ())


def ends_sentence(word: str, following: str = "") -> bool:
    if not _SENTENCE_END.search(word) or is_abbreviation(word):
        return False
    first = next(filter(str.isalnum, following), "")
    return not (word.endswith(".") and first.islower())  # an abbreviation that is not listed


def graphemes(text: str) -> list[str]:
    """Letters with their combining marks."""
    return regex.findall(r"\X", text)


def width_of(text: str) -> int:
    """In columns: a combining mark has none, and a CJK character two."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return max(wcswidth(text), len(graphemes(text)))
