"""Known voices: learning one from a recording, and the private store that keeps them."""

import logging
import math
import os
import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Protocol

import msgspec
import numpy as np

from whisper_ane.audio.source import Audio, Source
from whisper_ane.bundle.home import home
from whisper_ane.common.control import CancelEvent, Control, OnProgress
from whisper_ane.common.errors import AudioError, Keyword, OptionError, StorageError
from whisper_ane.common.files import StrPath, as_path, locked, name_key, publish, writing
from whisper_ane.speakers.clustering import by_speaker, label_pieces, voiceprint
from whisper_ane.speakers.diarizer import Diarizer
from whisper_ane.speakers.models import find_embedding_model
from whisper_ane.speakers.pieces import Piece
from whisper_ane.speakers.segmentation import frame_at

FORMAT_VERSION = 1
_FEWEST_SECONDS = 2.0  # of a person's speech; less is like too many other people's
_LONGEST_NAME = 100
_MAIN_SHARE = 2 / 3  # of a sample's speech, which one person must have
_OWN_SHARE = 0.8  # of a piece's speech, which a transcript must give to one person
_OPTION = Keyword("voices")
_LABEL = re.compile(r"(speaker|channel)[ _]?\d+", re.IGNORECASE)

log = logging.getLogger(__name__)


class Voice(msgspec.Struct, frozen=True):
    """The mean embedding of someone's speech. Only the model that made it can compare it."""

    model: str  # its file's name
    model_sha256: str
    seconds: Annotated[float, msgspec.Meta(gt=0)]
    embedding: list[float]

    def __repr__(self) -> str:
        """Without the embedding, which must not reach a log."""
        return f"<Voice from {self.seconds:.0f} s of speech>"


class _Version(msgspec.Struct):
    format_version: int


class _Stored(_Version):
    voices: dict[str, Voice]


class Transcript(Protocol):
    """What is needed of a `Result`."""

    audio: str | None
    audio_sha256: str | None
    track: int | None

    @property
    def segments(self) -> Sequence[Any]: ...


class Voices(Mapping[str, Voice]):
    """The people who are known by name. Pass it to `transcribe` as `voices`.

    They are kept in one file that only its owner can read, in `folder` or else in whisper-ane's
    home. It holds no audio, and exists only while it holds a voice.
    """

    def __init__(
        self,
        folder: StrPath | None = None,
        *,
        speaker_model: StrPath | None = None,
        on_progress: OnProgress | None = None,
        cancel: CancelEvent | None = None,
    ) -> None:
        self.path = (home() / "voices" if folder is None else as_path(folder)) / "voices.json"
        self._speaker_model, self._control = speaker_model, Control(on_progress, cancel)
        self._voices = _read(self.path)

    def __getitem__(self, name: str) -> Voice:
        return self._voices[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._voices)

    def __len__(self) -> int:
        return len(self._voices)

    def add(self, name: str, audio: Audio, sample_rate: int | None = None) -> str:
        """Learns from a recording of one person, and returns the name as it is stored.

        A name that is known already learns from this recording too.
        """
        name = _checked_name(name)
        voice = _voice_in(name, audio, self._diarizer, self._control, sample_rate)
        return self._store({name: voice})[0]

    def add_from(self, result: Transcript, audio: Audio | None = None) -> list[str]:
        """Learns each speaker who has a name in `result`, and returns those names.

        `audio` is its recording, if that has moved.
        """
        if not hasattr(result, "segments"):
            raise OptionError(f"{reprlib.repr(result)} is not a result. Read it with load_result.")
        speakers = dict.fromkeys(segment.speaker or "" for segment in result.segments)
        own_pieces: dict[str, list[Piece]] = {name: [] for name in speakers if _is_name(name)}
        if not own_pieces:
            raise OptionError(
                "No speaker in that transcript has a name. Transcribe with speakers, then name "
                "them, with `whisper-ane edit` for example."
            )
        with _recording_of(result, audio) as source:
            for channel in {segment.channel for segment in result.segments}:
                is_own = channel and channel <= source.channels
                blocks = source.blocks(channel - 1 if is_own else None)
                pieces = self._diarizer.find_pieces(blocks, self._control, source.duration)
                segments = [segment for segment in result.segments if segment.channel == channel]
                for name, piece in _owned_pieces(pieces, segments):
                    own_pieces.get(name, []).append(piece)

        found = {}
        for name in own_pieces:
            try:
                found[_checked_name(name)] = _voice_of(name, own_pieces[name], self._diarizer)
            except AudioError as error:
                log.warning("%s", error)
        if not found:
            raise AudioError("Nobody with a name speaks for long enough. Use another transcript.")
        return self._store(found)

    def remove(self, name: str) -> None:
        """Deletes the voice from the disk. No copy is kept."""
        if (known := _known_as(str(name), _read(self.path))) is None:
            names = ", ".join(self) or "none"
            raise OptionError("There is no voice named %r. The voices are: %s.", name, names)
        with self._changing() as voices:
            voices.pop(known, None)

    @cached_property
    def _diarizer(self) -> Diarizer:
        model = find_embedding_model(self._speaker_model, self._control)
        return Diarizer(model, None, self._control)

    def _store(self, found: Mapping[str, Voice]) -> list[str]:
        names = []
        with self._changing() as voices:
            for name, voice in found.items():
                name = _known_as(name, voices) or name
                voices[name] = _joined(name, voices[name], voice) if name in voices else voice
                names.append(name)
        return list(dict.fromkeys(names))

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Voice]]:
        """The voices as they are on disk now, which another process may have changed."""
        folder = self.path.parent
        with writing(folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        with locked(folder / ".voices.lock"):
            voices = _read(self.path)
            yield voices
            _write(self.path, voices)
        self._voices = voices


def with_stored_voices(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options that diarize get the stored voices, unless they bring their own."""
    if options.get("diarize") and options.get("voices") is None and (stored := Voices()):
        return {**options, "voices": dict(stored)}
    return dict(options)


def learned_voices(
    voices: Mapping[str, Any], diarizer: Diarizer, control: Control
) -> dict[str, Voice]:
    """The option `voices`, with each recording turned into a voice. Nothing is stored."""
    found = {}
    for given, voice in voices.items():
        name = _checked_name(given)
        if not isinstance(voice, Voice):
            try:
                voice = _voice_in(name, voice, diarizer, Control(cancel=control.cancel))
            except AudioError as error:
                raise AudioError("Cannot use %s in %s. %s", name, _OPTION, error) from None
        made_with = voice.model_sha256, len(voice.embedding)
        if made_with == (diarizer.embedding_sha256, diarizer.embed.width):
            found[name] = voice
        else:
            message = "%s is not named: that voice was added with another speaker model, %s. %s"
            log.warning(message, name, voice.model, "Remove it, and add it again.")
    return found


def _checked_name(name: object) -> str:
    text = unicodedata.normalize("NFC", " ".join(name.split())) if isinstance(name, str) else ""
    has_controls = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text)
    if not _is_name(text) or len(text) > _LONGEST_NAME or has_controls:
        message = "A voice cannot be named %s. Give a person's name, of up to %d characters."
        raise OptionError(message, reprlib.repr(name), _LONGEST_NAME)
    return text


def _voice_in(
    name: str, audio: Audio, diarizer: Diarizer, control: Control, sample_rate: int | None = None
) -> Voice:
    """Of the person who speaks most. Someone else's few words are left out."""
    with Source(audio, sample_rate) as source:
        pieces = diarizer.find_pieces(source.blocks(), control, source.duration)
    speakers = by_speaker(pieces, label_pieces(pieces, None, None, control))
    main = max(speakers, key=_seconds, default=[])
    if _seconds(main) < _MAIN_SHARE * _seconds(pieces):
        raise AudioError(
            "%d people speak in the recording for %s. Give one of that person alone, or name the "
            "speakers in its transcript and add them from there.",
            len(speakers),
            name,
        )
    return _voice_of(name, main, diarizer)


def _voice_of(name: str, pieces: Sequence[Piece], diarizer: Diarizer) -> Voice:
    if (seconds := _seconds(pieces)) < _FEWEST_SECONDS:
        message = "%s speaks for only %.1f s. Give at least %g s of that voice, and better 10."
        raise AudioError(message, name, seconds, _FEWEST_SECONDS)
    model = diarizer.embedding_model.name
    return Voice(model, diarizer.embedding_sha256, seconds, voiceprint(pieces).tolist())


def _seconds(pieces: Sequence[Piece]) -> float:
    return math.fsum(piece.seconds_alone for piece in pieces)


def _joined(name: str, old: Voice, new: Voice) -> Voice:
    if (old.model_sha256, len(old.embedding)) != (new.model_sha256, len(new.embedding)):
        message = "%s was added with another speaker model, %s. Remove that voice first."
        raise OptionError(message, name, old.model)
    seconds = [old.seconds, new.seconds]
    mean = np.average([old.embedding, new.embedding], 0, seconds)
    return msgspec.structs.replace(new, seconds=sum(seconds), embedding=mean.tolist())


def _is_name(speaker: str) -> bool:
    return bool(speaker) and not _LABEL.fullmatch(speaker)


def _known_as(name: str, voices: Mapping[str, Voice]) -> str | None:
    key = name_key(" ".join(name.split()))
    return next((known for known in voices if name_key(known) == key), None)


@contextmanager
def _recording_of(result: Transcript, audio: Audio | None) -> Iterator[Source]:
    if audio is None and not (result.audio and os.path.isfile(result.audio)):
        message = "The transcript's recording, %s, is not there. Give it with %s."
        raise AudioError(message, result.audio or "which it does not name", Keyword("audio"))
    with Source(str(result.audio) if audio is None else audio, track=result.track) as source:
        if audio is None and result.audio_sha256 not in (None, source.sha256()):
            message = "%s is not the recording that was transcribed. Give that one with %s."
            raise AudioError(message, result.audio, Keyword("audio"))
        yield source


def _owned_pieces(pieces: Sequence[Piece], segments: Sequence[Any]) -> Iterator[tuple[str, Piece]]:
    """Those that the segments, which have the user's corrections, give to one person."""
    owners = np.full(max((piece.stop for piece in pieces), default=0), "", object)
    for segment in segments:
        owners[frame_at(segment.start) : frame_at(segment.end)] = segment.speaker or ""
    for piece in pieces:
        frames = Counter(filter(None, owners[piece.start : piece.stop]))
        needed = max(_OWN_SHARE * frames.total(), (piece.stop - piece.start) / 2)
        yield from ((name, piece) for name in frames if frames[name] >= needed)


def _read(path: Path) -> dict[str, Voice]:
    try:
        content = path.read_bytes()
        if msgspec.json.decode(content, type=_Version).format_version != FORMAT_VERSION:
            raise StorageError(f"{path} is from a newer whisper-ane. Upgrade this one.")
        return msgspec.json.decode(content, type=_Stored).voices
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror}. Check who owns it.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise StorageError(f"{path} is damaged. Delete it, and add the voices again.") from None


def _write(path: Path, voices: dict[str, Voice]) -> None:
    # The draft's name is fixed, so that one that a crash left does not outlive a `remove`.
    draft = path.with_name(".voices.partial")
    with writing(path):
        draft.unlink(missing_ok=True)
        if not voices:
            path.unlink(missing_ok=True)
            return
        draft.touch(0o600, exist_ok=False)
        draft.write_bytes(msgspec.json.encode(_Stored(FORMAT_VERSION, voices)))
        publish(draft, path)
