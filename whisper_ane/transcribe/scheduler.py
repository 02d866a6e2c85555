"""Takes ready windows from any number of tracks, encodes ahead, and decodes them in batches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from whisper_ane.common.control import Timings
from whisper_ane.common.errors import Cancelled, WhisperAneError
from whisper_ane.common.sleep import stay_awake
from whisper_ane.decoder.decoding import Request
from whisper_ane.decoder.options import DecodingResult
from whisper_ane.transcribe.state import Step
from whisper_ane.transcribe.track import Track
from whisper_ane.transcribe.transcriber import Transcriber
from whisper_ane.transcribe.window_task import WindowTask

_BATCH_BYTES = 512 << 20  # of encoded windows
_BATCH_ROWS = 20  # of all searches together


class _Entry(NamedTuple):
    track: Track
    task: WindowTask


class Scheduler:
    """`open_more` is called when the tracks cannot fill a batch. It says whether it did any."""

    def __init__(self, transcriber: Transcriber, open_more: Callable[[], bool] | None = None):
        self.transcriber = transcriber
        self.tracks: list[Track] = []
        self._open_more = open_more
        self.batch_size = transcriber.options["batch_size"] or self._default_batch_size()

    def _default_batch_size(self) -> int:
        engine, beams = self.transcriber.engine, self.transcriber.options["beam_size"] or 1
        network, dims = engine.decoder.network, engine.decoder.network.dims
        size = dims.n_text_layer * network.kernels.window_bytes(dims.text_heads, dims.n_audio_ctx)
        # Beside the CPU encoder's work, a large batch saves little and delays one file's text.
        wanted = 8 if engine.encoder.works_ahead or self._open_more else 4
        return max(1, min(wanted, _BATCH_BYTES // size, _BATCH_ROWS // beams))

    def drop(self, track: Track) -> None:
        self.tracks.remove(track)
        track.close()

    def next_step(self, track: Track) -> Step | None:
        """Works until the track has a step. None when it has no window left."""
        with stay_awake():
            while not track.steps and self._round(track):
                pass
        if track.steps:
            return track.steps.popleft()
        if track.error:
            raise track.error
        return None

    def _round(self, first: Track) -> bool:
        """Makes one attempt at each window of a batch. False if `first` has nothing to do."""
        batch = self._gather(first, self.batch_size, Track.ready)
        if not batch:
            return False
        ahead = batch
        if self.transcriber.engine.encoder.works_ahead:
            ahead = batch + self._gather(first, len(batch) + self.batch_size, Track.upcoming)
        for track, task in ahead:
            with _confined_to(track):
                track.submit(task)
        if self._learns_of_missing_timestamps(batch[0]):
            for track in self.tracks:
                track.plan_again()
        else:
            self._decode(batch)
        return True

    def _gather(
        self, first: Track, count: int, tasks_of: Callable[[Track, int], list[WindowTask]]
    ) -> list[_Entry]:
        entries: list[_Entry] = []
        for track in self._tracks_from(first):
            with _confined_to(track):
                entries += [_Entry(track, task) for task in tasks_of(track, count - len(entries))]
            if not entries or len(entries) == count:
                break
        return entries

    def _tracks_from(self, first: Track) -> Iterator[Track]:
        yield first
        index = 0
        while index < len(self.tracks) or (self._open_more and self._open_more()):
            new, index = self.tracks[index:], len(self.tracks)
            yield from (track for track in new if track is not first)

    def _learns_of_missing_timestamps(self, entry: _Entry) -> bool:
        transcriber, engine = self.transcriber, self.transcriber.engine
        if engine.has_timestamps is not None or not transcriber.uses_timestamps():
            return False
        with _confined_to(entry.track):
            encoded = entry.track.encode(entry.task)
            engine.probe_timestamps(transcriber.decoding, encoded, entry.track.control)
        return not engine.has_timestamps

    def _decode(self, batch: list[_Entry]) -> None:
        groups: dict[tuple[float, bool], dict[_Entry, Request]] = {}
        for entry in batch:
            with _confined_to(entry.track):
                if not entry.track.error:
                    method, request = entry.task.method, entry.track.request(entry.task)
                    groups.setdefault((method.temperature, method.stop_loops), {})[entry] = request
        results: dict[_Entry, DecodingResult] = {}
        for (temperature, stop_loops), requests in groups.items():
            decoded = self.transcriber.decoding.run([*requests.values()], temperature, stop_loops)
            results.update(zip(requests, decoded, strict=True))

        control = self.transcriber.control
        spent, control.timings = control.timings, Timings()
        for (track, task), result in results.items():
            timings = track.control.timings
            timings.prompt += spent.prompt / len(results)
            timings.decode += spent.decode / len(results)
            timings.tokens += len(result.tokens) + 1
            with _confined_to(track):
                if not track.error:
                    track.record(task, result)


@contextmanager
def _confined_to(track: Track) -> Iterator[None]:
    """One bad input must not stop the others. Its error is raised when its turn comes."""
    try:
        yield
    except Cancelled:
        raise
    except WhisperAneError as error:
        track.fail(error)
