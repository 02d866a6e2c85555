"""Whisper's languages, in the order of their tokens."""

import reprlib

from whisper_ane.common.errors import OptionError

_NAMES = """
en english, zh chinese, de german, es spanish, ru russian, ko korean, fr french, ja japanese,
pt portuguese, tr turkish, pl polish, ca catalan, nl dutch, ar arabic, sv swedish, it italian,
id indonesian, hi hindi, fi finnish, vi vietnamese, he hebrew, uk ukrainian, el greek, ms malay,
cs czech, ro romanian, da danish, hu hungarian, ta tamil, no norwegian, th thai, ur urdu,
hr croatian, bg bulgarian, lt lithuanian, la latin, mi maori, ml malayalam, cy welsh, sk slovak,
te telugu, fa persian, lv latvian, bn bengali, sr serbian, az azerbaijani, sl slovenian,
kn kannada, et estonian, mk macedonian, br breton, eu basque, is icelandic, hy armenian,
ne nepali, mn mongolian, bs bosnian, kk kazakh, sq albanian, sw swahili, gl galician,
mr marathi, pa punjabi, si sinhala, km khmer, sn shona, yo yoruba, so somali, af afrikaans,
oc occitan, ka georgian, be belarusian, tg tajik, sd sindhi, gu gujarati, am amharic,
yi yiddish, lo lao, uz uzbek, fo faroese, ht haitian creole, ps pashto, tk turkmen, nn nynorsk,
mt maltese, sa sanskrit, lb luxembourgish, my myanmar, bo tibetan, tl tagalog, mg malagasy,
as assamese, tt tatar, haw hawaiian, ln lingala, ha hausa, ba bashkir, jw javanese,
su sundanese, yue cantonese
"""
_OTHER_NAMES = """
my burmese, ca valencian, nl flemish, ht haitian, lb letzeburgesch, ps pushto, pa panjabi,
ro moldavian, ro moldovan, si sinhalese, es castilian, zh mandarin
"""


# Today's codes for languages that Whisper knows under another.
_WHISPER_CODES = {"nb": "no", "fil": "tl", "jv": "jw"}


def _pairs(table: str) -> list[tuple[str, str]]:
    entries = (entry.strip().partition(" ") for entry in table.split(","))
    return [(code, name) for code, _, name in entries]


LANGUAGES = dict(_pairs(_NAMES))
CODES = {name: code for code, name in _pairs(_NAMES) + _pairs(_OTHER_NAMES)}
WITHOUT_SPACES = frozenset({"zh", "ja", "th", "lo", "my", "yue"})


def language_code(language: object) -> str:
    """Whisper's code for a code, an English name or a tag such as en-US, in any case."""
    text = str(language).strip().lower()
    if text in LANGUAGES:
        return text
    code = CODES.get(text) or _language_of_tag(text)
    if code not in LANGUAGES:
        raise OptionError(
            f"{reprlib.repr(language)} is not one of Whisper's languages. Give a code or a name, "
            "such as de or German."
        )
    return code


def _language_of_tag(tag: str) -> str:
    """Reads a BCP 47 tag, or a locale such as pt_BR.UTF-8. Empty if it is neither."""
    import langcodes

    try:
        code = langcodes.Language.get(tag.partition(".")[0]).prefer_macrolanguage().language or ""
    except ValueError:
        return ""
    return _WHISPER_CODES.get(code, code)
