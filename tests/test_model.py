"""The model as an app uses it: control, threads and processes."""

import asyncio
import gc
import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psutil
import pytest

from tests.support import (
    THANKS,
    TRAIN,
    TRAIN_WORDS,
    WEATHER,
    WEATHER_WORDS,
    CancelAfter,
    clip,
    join,
    python,
    until,
    words,
)
from whisper_ane import Cancelled, ModelError, load_model

pytestmark = pytest.mark.slow

THREE_WINDOWS = join(TRAIN, 5, WEATHER, 5, TRAIN)


def test_the_library_prints_nothing_and_leaves_the_process_as_it_was(tiny_cpu_path):
    source = """
import logging, os, random, signal, sys, warnings, numpy
def state():
    handlers = list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)))
    return (handlers, dict(os.environ), logging.root.handlers[:], random.getstate(), numpy.geterr(),
            numpy.random.get_state()[1].tolist(), sys.getswitchinterval())
before = state()
import whisper_ane
with whisper_ane.load_model(sys.argv[1]) as model:
    assert model.transcribe(sys.argv[2], temperature=0.1, word_timestamps=True, fp16=True).text
assert state() == before
assert not {"torch", "coremltools", "huggingface_hub"} & set(sys.modules)
"""
    done = python(source, tiny_cpu_path, TRAIN)
    assert done.stdout + done.stderr == ""


def test_arrays_and_a_ggml_file_need_neither_av_nor_torch(tiny_ggml):
    source = """
import sys; sys.modules.update(av=None, torch=None, coremltools=None)
import whisper_ane, whisper_ane.audio.sample as sample
print(whisper_ane.load_model(sys.argv[1], "cpu").transcribe(sample.sample_audio()).text)"""
    assert words(python(source, tiny_ggml).stdout) == TRAIN_WORDS


def test_progress(tiny_ggml):
    seen = []
    load_model(tiny_ggml, "cpu", on_progress=seen.append).transcribe(
        THREE_WINDOWS, on_progress=seen.append
    )
    assert [p.stage for p in seen] == ["load"] * 2 + ["transcribe"] * 4
    done = [p.done for p in seen[2:]]
    assert done == sorted(done) and done[-1] == seen[-1].total == len(THREE_WINDOWS) / 16_000


def test_cancel_keeps_the_partial_result(tiny):
    cancel = threading.Event()
    result = tiny.transcribe(THREE_WINDOWS, cancel=cancel, on_progress=lambda _: cancel.set())
    assert result.cancelled and words(result.text) == TRAIN_WORDS
    assert not tiny.transcribe(THANKS).cancelled


def test_cancel_is_seen_at_every_encoder_layer_and_decoder_step(tiny):
    with pytest.raises(Cancelled):
        tiny.encode(clip(TRAIN), cancel=CancelAfter(tiny.dimensions.n_audio_layer))
    window = tiny.encode(clip(TRAIN))
    with pytest.raises(Cancelled):
        tiny.decode(window, cancel=CancelAfter(len(tiny.decode(window).tokens) - 1))


def test_segments_are_lazy(tiny):
    segments = tiny.segments(THREE_WINDOWS, language="en")
    assert words(next(segments).text) == TRAIN_WORDS
    assert segments.result().timings.windows == 1


def test_atranscribe_and_its_cancellation(tiny):
    async def main():
        assert words((await tiny.atranscribe(WEATHER)).text) == WEATHER_WORDS
        loop, seen = asyncio.get_running_loop(), []

        def cancel_the_task(progress):
            seen.append(progress)
            loop.call_soon_threadsafe(task.cancel)

        task = asyncio.create_task(
            tiny.atranscribe(join(*[TRAIN, 5] * 40), on_progress=cancel_the_task)
        )
        with pytest.raises(asyncio.CancelledError):
            await task
        assert seen[-1].done < seen[-1].total / 2

    asyncio.run(main())


def test_four_threads_give_the_same_results_as_one(tiny):
    jobs = [
        (TRAIN, {}),
        (WEATHER, {"beam_size": 3}),
        (THREE_WINDOWS, {"word_timestamps": True}),
        (THANKS, {"temperature": 0.7}),
    ]

    def work(job):
        return tiny.transcribe(job[0], **job[1])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, jobs)) == list(map(work, jobs))


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_model_pickles_by_reference(tiny, method):
    assert len(pickle.dumps(tiny)) < 1000
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert list(pool.map(tiny.transcribe, [TRAIN, THANKS])) == [
            tiny.transcribe(TRAIN),
            tiny.transcribe(THANKS),
        ]


def test_close_ends_its_threads_and_its_worker(mini_path):
    process = psutil.Process()
    before = set(process.children(recursive=True)), set(threading.enumerate())
    with load_model(mini_path, "simulator", compute_units="cpu") as model:
        model.warm_up()
        model.stream()
        assert set(process.children(recursive=True)) > before[0]
    until(lambda: set(process.children(recursive=True)) <= before[0])
    assert set(threading.enumerate()) <= before[1]
    with pytest.raises(ModelError, match="closed"):
        model.transcribe(TRAIN)


@pytest.mark.lengthy
def test_200_clips_with_word_timestamps_level_off(mini_path):
    model, sizes = load_model(mini_path, "cpu"), []
    options = {
        "word_timestamps": True,
        "temperature": 0,
        "sample_len": 8,
        "no_speech_threshold": None,
    }
    for index in range(200):
        assert model.transcribe(clip(THANKS)[: 9000 + 17 * index], **options).segments[0].words
        if index in (49, 199):
            gc.collect()
            sizes.append(psutil.Process().memory_info().rss)
    assert sizes[1] < sizes[0] + 10e6
