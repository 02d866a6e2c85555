"""The tables of languages that programs take from `whisper.tokenizer`."""

from whisper_ane.bundle.languages import CODES, LANGUAGES

TO_LANGUAGE_CODE = CODES

__all__ = ["LANGUAGES", "TO_LANGUAGE_CODE"]
