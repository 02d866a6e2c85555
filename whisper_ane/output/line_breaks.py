"""Where a subtitle may break: what belongs together stays together, in each script's own way."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import regex

from whisper_ane.text.words import ends_sentence, is_abbreviation, is_unspaced, leads_on

# The cost of a break. A break at the very edge, instead of in the middle, costs 1 more.
SENTENCE, _CLAUSE, _BEFORE_PHRASE, _LOOSE, _CLOSE, BOUND = -0.8, -0.6, -0.1, 0.3, 0.6, 1.5

_CLAUSE_END = regex.compile(r"[,;:—–，、；：،؛]\W*$")
_NO_BREAK_SPACES = tuple("\u00a0\u2007\u202f")
_NUMBER = regex.compile(r"\s*[\p{Sc}(+-]?\d")
_UNIT = regex.compile(
    r"\s*(?:[kcmµn]?[mglsLWV]|[kKMGT](?:B|Hz|Wh?)|h|min|mph|km/h|lbs?|oz|ft|°.?|[ap]\.?m|[AP]\.?M"
    r"|(?i:per ?cent|prozent|pour|por|euros?|dollars?|dólares|pounds?|cents?|uhr|heures?|o'clock"
    r"|(?:kilo|centi|milli)?(?:met(?:er|re|ro)|mètre|gram(?:me|m|o)?|lit(?:er|re|ro))s?|miles?"
    r"|degrees?|grad|thousand|[mb]illi?(?:on|ón|ard)\w*|[кмс]?[мг]|руб\w*|тыс\w*|млн|год\w*))\b"
)
_TITLE = regex.compile(
    r"\s*(?:mr|mrs|ms|miss|dr|doctor|professor|sir|herrn?|frau|monsieur|madame|mme|señora?|doña)",
    regex.I,
)
# These write "3. Mai" for the third of May.
_DOTTED_ORDINALS = {"cs", "da", "de", "et", "fi", "hr", "hu", "is", "lv", "no", "sk", "sl", "tr"}
_ORDINAL, _LETTER = regex.compile(r"\s*\d\d?\."), regex.compile(r"\s*\p{L}\.")
_ENDS_IN_SIGN = regex.compile(r"\D\s[\p{Sc}§№#]$")
_KANA, _HAN = regex.compile(r"[\p{Hiragana}\p{Katakana}]"), regex.compile(r"\p{Han}")
_THAI = regex.compile(r"\p{Thai}")


def break_costs(words: Sequence[str], language: str | None) -> list[float]:
    """For each word, the cost of a break before it."""
    phrase_starts = _phrase_starts("".join(words), language)
    costs = [0.0]
    for (before, after), position in zip(
        pairwise(words), accumulate(map(len, words)), strict=False
    ):
        cost = _cost(before, after, language)
        if cost is None:  # there is no space between them
            is_whole = phrase_starts and position in phrase_starts and not before[-1].isdigit()
            cost = _LOOSE if phrase_starts is None else 0.0 if is_whole else BOUND
        costs.append(cost)
    return costs


def _cost(before: str, after: str, language: str | None) -> float | None:
    last, first = before[-1], after.lstrip()[:1]
    if after.startswith(_NO_BREAK_SPACES):
        return BOUND
    if not last.isalnum():
        is_ordinal = language in _DOTTED_ORDINALS and _ORDINAL.fullmatch(before)
        if is_ordinal or (_LETTER.fullmatch(before) and _LETTER.match(after)):
            return BOUND
        if ends_sentence(before, after):
            return SENTENCE
        if _CLAUSE_END.search(before):
            return _CLAUSE
        if is_abbreviation(before) or _ENDS_IN_SIGN.search(before):
            return BOUND
        if last == ".":
            return _CLOSE
    if not after[0].isspace():
        return None
    if last.isdigit():
        return BOUND if _UNIT.match(after) or first.isdigit() else _CLOSE
    if not before.isascii() and is_unspaced(last) and is_unspaced(first):
        return _CLAUSE  # these scripts have a space only between clauses
    if leads_on(before, language):
        return _CLOSE
    if first.isupper() and _TITLE.fullmatch(before):
        return BOUND
    is_name = before.lstrip()[:1].isupper() and last.isalpha()
    if is_name and (_NUMBER.match(after) or (first.isupper() and after.strip() != "I")):
        return BOUND  # Ana Okonkwo, May 21, Room 12
    return _BEFORE_PHRASE if leads_on(after, language) else 0.0


def _phrase_starts(text: str, language: str | None) -> set[int] | None:
    """In a script without spaces. None for one that BudouX does not know."""
    if _THAI.search(text):
        model = "thai"
    elif language == "ja" or _KANA.search(text):
        model = "japanese"
    elif han := "".join(_HAN.findall(text)):
        is_simplified = len(han.encode("gb2312", "ignore")) > 1.8 * len(han)  # two bytes each
        model = "simplified_chinese" if is_simplified else "traditional_chinese"
    else:
        return None
    return set(accumulate(map(len, _parser(model).parse(text))))


@cache
def _parser(model: str) -> Any:
    import budoux

    return getattr(budoux, f"load_default_{model}_parser")()
