"""Takes ready windows from any number of channels, encodes ahead, and decodes them in batches."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from whisper_ane.common.control import Timings
from whisper_ane.common.errors import Cancelled, WhisperAneError
from whisper_ane.common.sleep import stay_awake
from whisper_ane.decoder.decoding import Request
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.transcribe.channel import Channel
from whisper_ane.transcribe.engine import Pipeline
from whisper_ane.transcribe.journal import Step
from whisper_ane.transcribe.task import WindowTask

_BATCH_BYTES = 512 << 20  # of encoded windows
_BATCH_ROWS = 20  # of all searches together


class _Entry(NamedTuple):
    channel: Channel
    task: WindowTask


class Scheduler:
    """`open_more` is called when the channels cannot fill a batch. It says whether it did any."""

    def __init__(self, pipeline: Pipeline, open_more: Callable[[], bool] | None = None):
        self.pipeline = pipeline
        self.channels: list[Channel] = []
        self._open_more = open_more
        self.batch_size = pipeline.options["batch_size"] or self._default_batch_size()

    def _default_batch_size(self) -> int:
        engine, beams = self.pipeline.engine, self.pipeline.options["beam_size"]
        rows = beams if isinstance(beams, int) else 1
        network, dims = engine.decoder.network, engine.decoder.network.dims
        size = dims.n_text_layer * network.kernels.window_bytes(dims.text_heads, dims.n_audio_ctx)
        # Beside the CPU encoder's work, a large batch saves little and delays one file's text.
        wanted = 8 if engine.encoder.works_ahead or self._open_more else 4
        return max(1, min(wanted, _BATCH_BYTES // size, _BATCH_ROWS // rows))

    def drop(self, channel: Channel) -> None:
        self.channels.remove(channel)
        channel.close()

    def next_step(self, channel: Channel) -> Step | None:
        """Works until the channel has a step. None when it has no window left."""
        with stay_awake():
            while not channel.steps and self._round(channel):
                pass
        if channel.steps:
            return channel.steps.popleft()
        if channel.error:
            raise channel.error
        return None

    def _round(self, first: Channel) -> bool:
        """Makes one attempt at each window of a batch. False if `first` has nothing to do."""
        batch = self._gather(first, self.batch_size, Channel.ready)
        if not batch:
            return False
        _submit(batch)
        if self.pipeline.engine.encoder.works_ahead:
            ahead = self._with_next(batch, first)
            _submit(ahead)
            # A full batch costs least, and waiting for it is free while the encoder has more to do.
            if len(ahead) <= len(batch) or first.state.history is None:
                batch = [entry for entry in batch if not entry.task.awaits_encoder] or batch[:1]
        self._decode(batch)
        return True

    def _with_next(self, batch: list[_Entry], first: Channel) -> list[_Entry]:
        """This batch and the likely next one."""
        count = share = len(batch) + self.batch_size
        if self.pipeline.prompter.uses_previous_text:  # a batch has one window of each channel
            share = math.ceil(count / len(batch))
        return self._gather(first, count, lambda channel, left: channel.upcoming(min(left, share)))

    def _gather(
        self, first: Channel, count: int, tasks_of: Callable[[Channel, int], list[WindowTask]]
    ) -> list[_Entry]:
        entries: list[_Entry] = []
        for channel in self._channels_from(first):
            with _confined_to(channel):
                entries += [
                    _Entry(channel, task) for task in tasks_of(channel, count - len(entries))
                ]
            if not entries or len(entries) == count:
                break
        return entries

    def _channels_from(self, first: Channel) -> Iterator[Channel]:
        yield first
        index = 0
        while index < len(self.channels) or (self._open_more and self._open_more()):
            new, index = self.channels[index:], len(self.channels)
            yield from (channel for channel in new if channel is not first)

    def _decode(self, batch: list[_Entry]) -> None:
        groups: dict[tuple[float, bool], dict[_Entry, Request]] = {}
        for entry in batch:
            with _confined_to(entry.channel):
                if not entry.channel.error:
                    settings, request = entry.task.settings, entry.channel.request(entry.task)
                    groups.setdefault((settings.temperature, settings.stop_loops), {})[entry] = (
                        request
                    )
        results: dict[_Entry, DecodingResult] = {}
        for (temperature, stop_loops), requests in groups.items():
            decoded = self.pipeline.decoder.run([*requests.values()], temperature, stop_loops)
            results.update(zip(requests, decoded, strict=True))

        control = self.pipeline.control
        spent, control.timings = control.timings, Timings()
        for (channel, task), result in results.items():
            timings = channel.control.timings
            timings.prompt += spent.prompt / len(results)
            timings.decode += spent.decode / len(results)
            timings.tokens += len(result.tokens) + 1
            with _confined_to(channel):
                if not channel.error:
                    channel.record(task, result)


def _submit(entries: list[_Entry]) -> None:
    for channel, task in entries:
        with _confined_to(channel):
            channel.submit(task)


@contextmanager
def _confined_to(channel: Channel) -> Iterator[None]:
    """One bad input must not stop the others. Its error is raised when its turn comes."""
    try:
        yield
    except Cancelled:
        raise
    except WhisperAneError as error:
        channel.fail(error)
