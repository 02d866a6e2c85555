"""What an abbreviated flag means when it fits several.

Scripts that say `--d cpu` must go on working after `--debug` and `--diarize` are added, and so
must those written for the peers, which have fewer flags.
"""

from collections.abc import Sequence

_SHARED_BY_PEERS = """
    --append-punctuations --best-of --clip-timestamps --compression-ratio-threshold
    --condition-on-previous-text --fp16 --hallucination-silence-threshold --help --highlight-words
    --initial-prompt --language --length-penalty --logprob-threshold --max-line-count
    --max-line-width --max-words-per-line --model --no-speech-threshold --output-dir
    --output-format --patience --prepend-punctuations --suppress-tokens --task --temperature
    --verbose --word-timestamps
"""
_MLX_WHISPER = f"{_SHARED_BY_PEERS} --output-name"
_OPENAI_WHISPER = f"""{_SHARED_BY_PEERS}
    --beam-size --carry-initial-prompt --device --model-dir --temperature-increment-on-fallback
    --threads
"""
_FIRST_RELEASE = f"""{_OPENAI_WHISPER}
    --allow-origin --api-key --batch-size --channels --compute-units --decoder-weights --encoder
    --encoder-weights --force --format --host --hotwords --json --kernels --max-audio-seconds
    --max-queue --max-upload-mb --multilingual --name --no-cpu-encoder --output --port --prefix
    --revision --runs --sample-format --sample-rate --seed --skip-existing --skip-speech-check
    --timings --track --vad --without-timestamps --workers
"""


def resolve_abbreviation(matches: Sequence[str]) -> str | None:
    """The one flag among `matches` that is meant, or None if that is in doubt."""
    if len(matches) == 1:
        return matches[0]
    for known_flags in (_FIRST_RELEASE, _OPENAI_WHISPER, _MLX_WHISPER):
        known = set(matches) & set(known_flags.split())
        if len(known) == 1:
            return known.pop()
    return None
