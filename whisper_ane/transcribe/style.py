"""Capitals and punctuation: noticing that text has lost them, and text that shows them."""

import re
import unicodedata

# Whisper may write these in either of two scripts, and follows its prompt.
SEVERAL_SCRIPTS = frozenset({"zh", "yue", "sr", "uz", "kk", "pa"})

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

_MARKS = re.compile(r"[.,;:!?…—。，、；：！？؟،।]")
# Two characters of a script without spaces count as a word.
_WORD = re.compile(r"[\u0e00-\u109f\u3040-\u9fff]{1,2}|[^\W\u0e00-\u109f\u3040-\u9fff][\w']*")


def words_of(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFC", text).casefold())


def is_bare(text: str) -> bool:
    """Whether it has no punctuation, or its letters are all in one case."""
    return not _MARKS.search(text) or text.islower() or text.isupper()


def longest_clause(text: str) -> int:
    """The most words in a row without punctuation."""
    return max(len(words_of(clause)) for clause in _MARKS.split(text))
