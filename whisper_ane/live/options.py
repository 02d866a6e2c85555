"""What can be asked of a live stream."""

import logging
from collections.abc import Mapping
from typing import Annotated, Any

from whisper_ane.common.errors import Keyword
from whisper_ane.common.options import Number, Option, Switch, resolve, with_defaults
from whisper_ane.decoder.options import check_search_options
from whisper_ane.transcribe.constrained import check_constraint_options
from whisper_ane.transcribe.options import TranscribeOptions, WindowOptions
from whisper_ane.transcribe.typed import check_text_options

log = logging.getLogger(__name__)


class LiveOptions(WindowOptions, total=False):
    word_timestamps: Annotated[
        bool,
        Option(True, Switch(), "give each update its words, with their times"),
    ]
    pause: Annotated[
        float,
        Option(0.7, Number(0.1, 10), "seconds of silence that end an utterance"),
    ]


def live_options(given: Mapping[str, Any]) -> LiveOptions:
    """All of them, checked."""
    options = resolve(LiveOptions, given)
    check_search_options(options)
    check_text_options(options)
    check_constraint_options(options)
    if options["without_timestamps"] is False:
        log.warning(
            "%s has no effect on live text, which is timed by word.",
            Keyword("without_timestamps", False),
        )
    return options


def channel_options(options: LiveOptions) -> TranscribeOptions:
    """Live text goes by word times, not timestamps, and its windows come one after another."""
    chosen = with_defaults(TranscribeOptions, options)
    chosen["without_timestamps"], chosen["word_timestamps"] = None, True
    chosen["multilingual"] = bool(chosen["multilingual"])
    if chosen["condition_on_previous_text"] is None:
        chosen["condition_on_previous_text"] = not (chosen["pattern"] or chosen["choices"])
        chosen["carry_initial_prompt"] = True  # as in a file
    return chosen
