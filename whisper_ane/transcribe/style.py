"""Writing system, capitals and punctuation: noticing their loss, and text that shows them."""

import unicodedata
from collections import Counter

import regex

from whisper_ane.text.words import UNSPACED

# Whisper may write these in either of two writing systems, and follows its prompt.
SEVERAL_SYSTEMS = frozenset({"zh", "yue", "sr", "uz", "kk"})

# For a recording whose own first words cannot serve. They name no subject that could leak.
EXAMPLES = {
    "de": "Gut, fangen wir an. Wie gesagt, das ist nicht schwer.",
    "en": "Well, let us begin. As I said, it is not difficult.",
    "es": "Bueno, empecemos. Como dije, no es difícil.",
    "fr": "Bien, commençons. Comme je l'ai dit, ce n'est pas difficile.",
    "it": "Bene, cominciamo. Come ho detto, non è difficile.",
    "ja": "では、始めましょう。先ほど言ったように、難しくはありません。",
    "ko": "자, 시작하겠습니다. 말씀드린 대로, 어렵지 않습니다.",
    "nl": "Goed, laten we beginnen. Zoals ik al zei, het is niet moeilijk.",
    "pl": "Dobrze, zaczynajmy. Jak już było mówione, to nie jest trudne.",
    "pt": "Bem, vamos começar. Como eu disse, não é difícil.",
    "ru": "Хорошо, давайте начнём. Как уже было сказано, это несложно.",
    "tr": "Peki, başlayalım. Dediğim gibi, bu zor değil.",
    "uk": "Добре, почнімо. Як уже було сказано, це нескладно.",
    "zh": "好，我们开始吧。刚才说过，这并不难。",
}
SYSTEM_EXAMPLES = {
    "simplified": "这是简体中文。我们现在开始讲话，这个问题并不难，请大家认真听。",
    "traditional": "這是繁體中文。我們現在開始講話，這個問題並不難，請大家認真聽。",
}
_RIVALS = {"simplified": "traditional", "traditional": "simplified"}
_RIVALS |= {"latin": "cyrillic", "cyrillic": "latin"}

_MARKS = regex.compile(r"[.,;:!?…—。，、；：！？؟،।]")
# Two characters of a language without spaces count as a word.
_WORD = regex.compile(rf"[{UNSPACED}]{{1,2}}|(?:(?![{UNSPACED}])[\w'])+")


def words_of(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFC", text).casefold())


def is_bare(text: str) -> bool:
    """Whether it has no punctuation, or its letters are all in one case."""
    return not _MARKS.search(text) or text.islower() or text.isupper()


def longest_clause(text: str) -> int:
    """The most words in a row without punctuation."""
    return max(len(words_of(clause)) for clause in _MARKS.split(text))


def writing_system_of(text: str) -> str | None:
    """None when the text would be the same in either of its language's writing systems."""
    counts = Counter(filter(None, map(_system_of_letter, text)))
    han = [system for system in SYSTEM_EXAMPLES if system in counts]
    if han or any(map(_is_han, text)):  # Latin letters in Chinese are names, not its system
        return max(han, key=counts.__getitem__, default=None)
    return max(counts, key=counts.__getitem__, default=None)


def is_in_rival_system(text: str, system: str) -> bool:
    return writing_system_of(text) == _RIVALS[system]


def _is_han(letter: str) -> bool:
    return "\u4e00" <= letter <= "\u9fff"


def _system_of_letter(letter: str) -> str | None:
    if not _is_han(letter):
        system = unicodedata.name(letter, "").partition(" ")[0].lower()
        return system if system in _RIVALS else None
    # Each of these two encodings holds one system, and the characters that both systems share.
    is_simplified, is_traditional = (bool(letter.encode(c, "ignore")) for c in ("gb2312", "big5"))
    if is_simplified == is_traditional:
        return None
    return "simplified" if is_simplified else "traditional"
