"""Whisper's languages, in the order of their tokens."""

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


def _pairs(table: str) -> list[list[str]]:
    return [entry.strip().split(" ", 1) for entry in table.split(",")]


LANGUAGES = {code: name for code, name in _pairs(_NAMES)}  # noqa: C416
WITHOUT_SPACES = frozenset({"zh", "ja", "th", "lo", "my", "yue"})
_CODES = {name: code for code, name in _pairs(_NAMES) + _pairs(_OTHER_NAMES)}


def language_code(language: object) -> str:
    """The code for a code or an English name, in any case."""
    key = str(language).strip().lower()
    if key in LANGUAGES or key in _CODES:
        return _CODES.get(key, key)
    raise OptionError(
        f"{language!r} is not one of Whisper's languages. Give a code or a name, such as de or "
        "German."
    )
