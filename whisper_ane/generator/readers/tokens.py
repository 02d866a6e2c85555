"""A Hugging Face model's vocabulary and special tokens."""

import logging
from collections.abc import Sequence

from whisper_ane.bundle.description import TIMESTAMP_COUNT, V3_SIZE, SpecialTokens
from whisper_ane.bundle.languages import LANGUAGES
from whisper_ane.common.errors import FormatError
from whisper_ane.generator.checkpoint import stock_vocabulary
from whisper_ane.generator.readers.files import Files, read_json

# GPT-2's files spell each byte as a printable character: itself, or one from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + index): byte for index, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}

log = logging.getLogger(__name__)


def _read_files(files: Files) -> tuple[dict[str, int], dict[str, int]]:
    """The byte-pair vocabulary, and the tokens that were added to it."""
    tokenizer = read_json(files, "tokenizer.json")
    try:
        pairs = tokenizer.get("model", {}).get("vocab") or read_json(files, "vocab.json")
        added = {token["content"]: token["id"] for token in tokenizer.get("added_tokens", ())}
        listed = read_json(files, "tokenizer_config.json").get("added_tokens_decoder", {})
        added = {token["content"]: int(number) for number, token in listed.items()} | added
        added = read_json(files, "added_tokens.json") | added
        if all(type(number) is int and number >= 0 for number in (pairs | added).values()):
            return pairs, added
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise FormatError("its tokenizer files are damaged")


def _find_special(ids: dict[str, int], multilingual: object) -> SpecialTokens:
    def find(*names: str) -> int:
        for name in names:
            if f"<|{name}|>" in ids:
                return ids[f"<|{name}|>"]
        raise FormatError(f"its tokenizer has no <|{names[0]}|> token")

    end, no_timestamps = find("endoftext"), find("notimestamps")
    if not isinstance(multilingual, bool):
        multilingual = end != 50256  # English-only tokenizers list the languages too
    languages = {code: ids[f"<|{code}|>"] for code in LANGUAGES if f"<|{code}|>" in ids}
    return SpecialTokens(
        end=end,
        start=find("startoftranscript"),
        translate=find("translate"),
        transcribe=find("transcribe"),
        start_of_lm=find("startoflm"),
        previous=find("startofprev"),
        no_speech=find("nospeech", "nocaptions"),
        no_timestamps=no_timestamps,
        first_timestamp=ids.get("<|0.00|>", no_timestamps + 1),
        languages=languages if multilingual else {},
    )


def read_tokens(
    places: Sequence[Files], n_vocab: int, multilingual: object
) -> tuple[list[bytes], SpecialTokens]:
    pairs, added = next((found for found in map(_read_files, places) if found[0]), ({}, {}))
    ids = pairs | added
    if "<|startoftranscript|>" not in ids:
        special = SpecialTokens.stock(n_vocab)
    else:
        special = _find_special(ids, multilingual)
        is_v3 = n_vocab == V3_SIZE and max(ids.values()) < n_vocab - 1 and multilingual is not False
        if is_v3 and special.first_timestamp + TIMESTAMP_COUNT == n_vocab - 1:
            log.warning("The tokenizer is from before large-v3, so v3's special tokens are used.")
            special = SpecialTokens.stock(n_vocab)
    if not pairs:
        return stock_vocabulary(n_vocab), special
    try:
        pieces = {
            ids[text]: bytes(map(_BYTE_OF.__getitem__, text)) for text in pairs.keys() - added
        }
    except KeyError:
        raise FormatError("its tokenizer is not a byte-level one, as Whisper's is") from None
    pieces |= {number: text.encode() for text, number in added.items()}
    markers = {number for text, number in ids.items() if text[:2] + text[-2:] == "<||>"}
    text_ids = {n for n in pieces if n < n_vocab and n not in special.timestamps} - markers
    length = max(special.end, max(text_ids, default=0) + 1)
    return [pieces[number] if number in text_ids else b"" for number in range(length)], special
