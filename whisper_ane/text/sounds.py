"""Roughly how a spelling sounds, in any script: enough to find candidates for the decoder."""

import re
from functools import lru_cache

from anyascii import anyascii
from rapidfuzz.distance import Indel

# Letters that stand for one sound in some language. They are tried in this order.
_SPELLINGS = {
    r"(?<=[aeiou])gh(?![aeiou])|\b[kgp](?=n)|\bw(?=r)|\bp(?=s)|(?<=m)b\b": "",
    r"(?<=[aeiouy][^aeiouy\W])e\b|(?<=[aeiou])h(?![aeiou])": "",
    r"ch(?=[rl])": "k",
    r"t?sch|t?[sc]h|[sc]z": "S",
    r"c(?=[eiy])|t?z(?!h)|ts": "s",
    r"c?k|qu?|c": "k",
    r"ph": "f",
    r"th|dt": "t",
    r"d?zh|dg|dj": "j",
    r"x": "ks",
    r"ee|ie|ea|y": "i",
    r"oo|ou|(?<=[aeo])w(?![aeiou])": "u",
    r"wh?": "v",
}
_SPELLING = re.compile("|".join(f"({pattern})" for pattern in _SPELLINGS))
_SOUNDS = ["", *_SPELLINGS.values()]
_NEIGHBOURS = str.maketrans("bdgvSj", "ptkfss")  # which differ only in voice, or in their hiss


@lru_cache(1 << 14)
def sound(text: str) -> str:
    """Latin letters, about one for a sound. "Scooch" and "Skutsch" both give "skuS"."""
    letters = anyascii(text).lower().replace("'", "")
    sounds = _SPELLING.sub(lambda match: _SOUNDS[match.lastindex or 0], letters)
    return re.sub(r"(\D)\1+", r"\1", re.sub(r"[\W_]", "", sounds))


def outline(sounds: str) -> str:
    """What is left of them when the vowels are misheard, and consonants as their neighbours."""
    return re.sub("[aeiou]+", "a", sounds.translate(_NEIGHBOURS))


def likeness(one: str, other: str) -> float:
    """From 0 to 1, for two results of `sound`."""
    exact = Indel.normalized_similarity(one, other)
    return (exact + Indel.normalized_similarity(outline(one), outline(other))) / 2
