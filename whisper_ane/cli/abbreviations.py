"""What an abbreviated flag means when it fits several.

Scripts that say `--d cpu` must go on working after `--debug` and `--diarize` are added, and so
must those written for the peers, which have fewer flags.
"""

from collections.abc import Sequence

_SHARED_BY_PEERS = """
    --append-punctuations --best-of --clip-timestamps --compression-ratio-threshold
    --condition-on-previous-text --hallucination-silence-threshold --help --highlight-words
    --initial-prompt --language --length-penalty --logprob-threshold --max-line-count
    --max-line-width --max-words-per-line --model --no-speech-threshold --output-dir
    --output-format --patience --prepend-punctuations --suppress-tokens --task --temperature
    --verbose --word-timestamps
"""
_MLX_WHISPER = f"{_SHARED_BY_PEERS} --output-name"
_OPENAI_WHISPER = f"""{_SHARED_BY_PEERS}
    --beam-size --carry-initial-prompt --device --model-dir --temperature-increment-on-fallback
    --fp16 --threads
"""
_MODEL_FLAGS = "--compute-units --encoder --help --kernels --threads"
_FIRST_RELEASE = {
    "run": f"""{_OPENAI_WHISPER} {_MODEL_FLAGS}
        --batch-size --channels --hotwords --multilingual --prefix --seed --skip-existing --timings
        --track --vad --without-timestamps""",
    "listen": f"""{_MODEL_FLAGS}
        --carry-initial-prompt --condition-on-previous-text --device --hotwords --initial-prompt
        --language --model --multilingual --sample-format --sample-rate --task""",
    "serve": f"""{_MODEL_FLAGS}
        --allow-origin --api-key --host --max-audio-seconds --max-queue --max-upload-mb --model
        --port --workers""",
    "generate": """--decoder-weights --encoder-weights --force --help --name --no-cpu-encoder
        --revision --skip-speech-check""",
    "export": "--format --help --output",
    "doctor": "--help --json",
    "bench": f"{_MODEL_FLAGS} --json --runs",
}


def resolve_abbreviation(command: str, matches: Sequence[str]) -> str | None:
    """The one flag among `matches` that is meant, or None if that is in doubt."""
    if len(matches) == 1:
        return matches[0]
    earlier_parsers = [_FIRST_RELEASE.get(command, "--help")]
    if command == "run":
        earlier_parsers += [_OPENAI_WHISPER, _MLX_WHISPER]
    for known_flags in earlier_parsers:
        known = set(matches) & set(known_flags.split())
        if len(known) == 1:
            return known.pop()
    return None
