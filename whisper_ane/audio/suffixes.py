"""What a file's name says about it. Most files are recognised by their contents instead."""

from typing import NamedTuple


class Headerless(NamedTuple):
    """How FFmpeg reads a file that does not describe itself."""

    demuxer: str
    sample_rate: int | None = None  # None if the codec has only one


# Telephone systems, such as Asterisk, store mono audio with nothing but the suffix to name it.
HEADERLESS = {
    **dict.fromkeys([".ul", ".ulaw", ".mulaw", ".mu", ".ulw", ".pcmu"], Headerless("mulaw", 8000)),
    **dict.fromkeys([".al", ".alaw", ".alw", ".pcma"], Headerless("alaw", 8000)),
    ".sln": Headerless("s16le", 8000),
    **{f".sln{khz}": Headerless("s16le", 1000 * khz) for khz in (12, 16, 24, 32, 48, 96, 192)},
    ".sln44": Headerless("s16le", 44_100),
    ".gsm": Headerless("gsm"),
    ".g722": Headerless("g722"),
    ".722": Headerless("g722"),
    ".g723": Headerless("g723_1"),
    ".g729": Headerless("g729"),
}

_AUDIO = """
    3ga aa3 aac ac3 act adts aif aifc aiff alac amr ape au awb bwf caf dff dsf dss dts eac3 ec3
    flac m2a m4a m4b m4r mka mlp mp1 mp2 mp3 mpa mpc mpga msv nist oga ogg oma opus qcp qta ra rf64
    shn snd sph spx tak thd tta voc w64 wav wave weba wma wv
"""
_VIDEO = """
    3g2 3gp 3gpp asf avi divx dv f4v flv m2t m2ts m4v mkv mov mp4 mpeg mpg mts mxf nut ogv qt rm
    rmvb ts vob webm wmv wtv
"""

# What a search of a folder tries, in lower case. A file that is named is always tried.
MEDIA_SUFFIXES = frozenset([*HEADERLESS, *(f".{name}" for name in (_AUDIO + _VIDEO).split())])
