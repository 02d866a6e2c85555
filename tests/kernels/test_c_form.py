"""Each C form, NEON under qemu included, against the NumPy form."""

from array import array

import gguf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from whisper_ane.kernels import Kernels
from whisper_ane.kernels.operands import ARRANGED, BANNED_RANGES, Activation, Heads, Masks, Norm

NUMPY = Kernels()
randoms = st.integers(0, 2**32).map(np.random.default_rng)
storages = st.sampled_from(["q8_0", "f16", "f32"])
heads = st.builds(Heads, st.integers(1, 3), st.sampled_from([32, 64, 96, 128]))


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


def stored(values, storage):
    if storage == "q8_0":
        return gguf.quants.quantize(values, gguf.GGMLQuantizationType.Q8_0)
    return values.astype({"f16": np.float16, "f32": np.float32}[storage])


def empty(*shape):
    return np.full(shape, np.nan, np.float32)


@given(
    randoms,
    storages,
    st.integers(1, 14),
    st.integers(1, 5),
    st.integers(1, 70),
    st.integers(1, 3),
    st.sampled_from(Activation),
    st.booleans(),
    st.booleans(),
)
def test_linear(kernels, random, storage, tokens, blocks, rows, parts, activation, norm, add):
    width = 32 * blocks
    weights = [stored(normal(random, rows, width) / width**0.5, storage) for _ in range(parts)]
    x, bias, before = (
        normal(random, tokens, width),
        normal(random, parts * rows),
        normal(random, tokens, parts * rows),
    )
    norm = Norm(1 + normal(random, width) / 4, normal(random, width) / 4) if norm else None

    def run(k, some=slice(None)):
        layer = k.layer(*weights, bias=bias, activation=activation)
        return k.linear(x[some], layer, before[some].copy(), norm, add)

    together = run(kernels)
    assert_allclose(together, run(NUMPY), atol=0.04 if storage == "q8_0" else 1e-4)
    assert_array_equal(run(kernels, slice(-1, None))[0], together[-1], "a batch changed a result")


@given(randoms, st.integers(1, 14), st.integers(1, 5), st.sampled_from([32, 96]), st.booleans())
def test_arranged_weights_give_the_same_bits(kernels, random, tokens, blocks, rows, rough):
    weights = [stored(normal(random, rows, 32 * blocks), "q8_0") for _ in range(2)]
    layer, x = kernels.layer(*weights), normal(random, tokens, 32 * blocks)
    arranged = kernels.arranged(layer)
    assert arranged.storage == ARRANGED
    assert_array_equal(
        *(kernels.linear(x, it, empty(tokens, 2 * rows), rough=rough) for it in (layer, arranged))
    )


def test_a_step_adds_to_every_output_once_whatever_their_number(kernels):
    random = np.random.default_rng(0)
    x = normal(random, 7, 64)
    for rows in range(1, 100):
        layer = kernels.layer(*(stored(normal(random, rows, 64), "q8_0") for _ in range(2)))
        before, few = normal(random, len(x), 2 * rows), 1 + rows % 6
        step = kernels.linear(x[:few], layer, before[:few].copy(), add=True)
        assert_array_equal(step, kernels.linear(x, layer, before, add=True)[:few])


def test_linear_is_exact_at_the_ends_of_int8(kernels):
    random = np.random.default_rng(0)
    levels = random.choice(np.array([-128, -127, 127], np.int8), (40, 64))
    blocks = np.insert(levels.view(np.uint8).reshape(-1, 32), [0, 0], [0x00, 0x3C], axis=1)
    x = random.choice(np.float32([-127, 127]), (500, 64))
    for tokens in (x[:1], x):
        found = kernels.project(tokens, kernels.layer(blocks.reshape(40, -1)))
        # AVX2 halves two large neighbours, so that 63.5 becomes 64. Nothing may saturate.
        rounding = 128 / 127 if kernels.name == "avx2" else 1
        assert_allclose(found, rounding * (tokens @ levels.T), rtol=1e-6)


@given(randoms, st.integers(1, 14), st.booleans())
def test_a_rough_product_loses_about_a_bit_and_never_overflows(kernels, random, tokens, is_extreme):
    x, weights = normal(random, tokens, 256), normal(random, 40, 256)
    if is_extreme:  # the largest weights, and products of one sign
        weights = np.sign(weights)
        x = np.abs(x) * weights[:tokens]
    found, expected = (
        k.linear(x, k.layer(stored(weights, "q8_0")), empty(tokens, 40), rough=True)
        for k in (kernels, NUMPY)
    )
    assert np.linalg.norm(found - expected) < 0.025 * np.linalg.norm(expected)


@given(randoms, storages, st.lists(st.integers(0, 19), min_size=1, max_size=6))
def test_embed_and_norm(kernels, random, storage, tokens):
    table, places = stored(normal(random, 20, 96), storage), normal(random, 20, 96)
    norm, tokens = Norm(normal(random, 96), normal(random, 96)), array("i", tokens)

    def run(k):
        x = k.embed(k.matrix(table), tokens, places, tokens[::-1], empty(len(tokens), 96))
        return np.stack([x, k.layer_norm(x, norm, empty(*x.shape))])

    assert_allclose(run(kernels), run(NUMPY), atol=1e-5)


@given(
    randoms,
    heads,
    st.integers(1, 100),
    st.lists(st.integers(1, 33), min_size=1, max_size=3),
    st.sampled_from("CF"),
)
def test_attend_audio(kernels, random, heads, positions, counts, order):
    width, tokens = heads.number * heads.size, sum(counts)
    pairs = [
        [np.asarray(normal(random, positions, width) + 5, order=order) for _ in "kv"]
        for _ in counts
    ]
    queries = normal(random, tokens, width)

    def run(k):
        size = k.window_bytes(heads, positions)
        windows = tuple(k.pack_window(*pair, heads, np.empty(size, np.uint8)) for pair in pairs)
        out = k.attend_audio(queries, windows, array("i", counts), heads, empty(tokens, width))
        alone = k.attend_audio(queries[-1:], windows[-1:], array("i", [1]), heads, empty(1, width))
        return out, alone[0]

    found, expected = run(kernels), run(NUMPY)
    assert_allclose(found[0], expected[0], atol=0.06)
    assert_array_equal(found[1], found[0][-1], "a batch changed a result")


@given(randoms, heads, st.integers(1, 70), st.integers(1, 12), st.integers(0, 9))
def test_add_attention(kernels, random, heads, positions, tokens, skipped):
    width, sizes = heads.number * heads.size, random.integers(1, 5, positions, np.int32)
    pair, queries = normal(random, 2, positions, width) + 5, normal(random, tokens, width)
    head, frames = int(random.integers(heads.number)), random.integers(1, 4 * positions)

    def run(k):
        window = np.empty(k.window_bytes(heads, positions), np.uint8)
        k.pack_window(*pair, heads, window, sizes)
        out = np.full((tokens, frames), 1e-9, np.float32)
        return np.log(k.add_attention(queries, window, heads, head, sizes, skipped, out))

    assert_allclose(run(kernels), run(NUMPY), atol=0.08)


@given(randoms, heads, st.integers(1, 100))
def test_a_reweighed_window_is_one_with_those_sizes(kernels, random, heads, length):
    width, (sizes, factors) = (
        heads.number * heads.size,
        random.integers(1, 9, (2, length), np.int32),
    )
    pair, queries = normal(random, 2, length, width), normal(random, 3, width)

    def pack(k, sizes):
        return k.pack_window(*pair, heads, np.empty(k.window_bytes(heads, length), np.uint8), sizes)

    def attend(k, window):
        return k.attend_audio(queries, (window,), array("i", [3]), heads, empty(3, width))

    for k in (NUMPY, kernels):
        window = k.reweighed(pack(k, sizes), heads, factors.astype(np.float32))
        assert_allclose(attend(k, window), attend(k, pack(k, sizes * factors)), atol=0.01)


@given(randoms, heads, st.integers(1, 100), st.sampled_from("CF"))
def test_an_updated_window_is_the_one_packed_afresh(kernels, random, heads, length, order):
    width = heads.number * heads.size
    old, new = normal(random, 2, 2, length, width) + 5
    changed = random.permutation(length)[: random.integers(1, length + 1)]
    mixed, queries = old.copy(), normal(random, 3, width)
    mixed[:, changed] = new[:, changed]

    def pack(k, pair):
        return k.pack_window(*pair, heads, np.empty(k.window_bytes(heads, length), np.uint8))

    def attend(k, window):
        return k.attend_audio(queries, (window,), array("i", [3]), heads, empty(3, width))

    expected = attend(NUMPY, pack(NUMPY, mixed))
    rows = [np.asarray(half[changed], order=order) for half in new]
    for k in (NUMPY, kernels):
        stored, positions = pack(k, old), array("i", changed.tolist())
        updated = k.update_window(
            stored, *rows, positions, heads, np.empty_like(stored), np.ones(length, np.int32)
        )
        assert_allclose(attend(k, updated), expected, atol=0.06)


@given(randoms, heads, st.integers(1, 40), st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_attend_text_over_a_shared_past(kernels, random, heads, past, counts):
    width, slots = heads.number * heads.size, random.permutation(60).tolist()
    first, later = normal(random, past, 3 * width), normal(random, sum(counts), 3 * width)
    rows = tuple(array("i", slots[:past] + [slots.pop() for _ in range(n)]) for n in counts)

    def run(k):
        cache = np.zeros((heads.number, 60, 2, heads.size), k.cache_type)
        a = k.attend_text(
            first, cache, (rows[0][:past],), array("i", [past]), heads, empty(past, width)
        )
        b = k.attend_text(later, cache, rows, array("i", counts), heads, empty(len(later), width))
        return np.concatenate([a, b])

    assert_allclose(run(kernels), run(NUMPY), atol=0.005)


def choosing(random, storage, rows, size=700):
    weights = stored(normal(random, size, 64) / 2 + normal(random, 64), storage)
    banned = np.zeros((rows, BANNED_RANGES, 2), np.int32)
    banned[:, 0, 0] = random.integers(0, size - 200, rows)
    banned[:, 0, 1] = banned[:, 0, 0] + random.integers(0, 200, rows)
    suppressed = array("i", random.integers(0, size, 30).tolist())
    masks = Masks(suppressed, array("i", banned.tobytes()), timestamps=range(size - 150, size - 3))
    return weights, normal(random, rows, 64), masks


@given(randoms, storages, st.integers(1, 8), st.integers(1, 6))
def test_choose(kernels, random, storage, rows, count):
    weights, x, masks = choosing(random, storage, rows)
    found, expected = (k.choose(x, k.vocabulary(weights), masks, count) for k in (kernels, NUMPY))
    assert found[0] == expected[0]
    assert_allclose(found[1], expected[1], atol=0.02)


@pytest.mark.parametrize("width", [384, 1280, 8192])
def test_choose_finds_a_token_that_wins_by_one_weight(kernels, width):
    """Whisper's rare tokens do, and two bits would cut that weight down to any other's size."""
    random = np.random.default_rng(0)
    weights, x = normal(random, 500, width) / width**0.5, normal(random, 8, width)
    winners, columns = random.permutation(500)[:8], random.permutation(width)[:8]
    weights[winners, columns], x[range(8), columns] = 1.5, 12
    masks = Masks(array("i"), array("i", [0] * 16 * BANNED_RANGES), timestamps=range(0))
    found, expected = (k.choose(x, k.vocabulary(weights), masks) for k in (kernels, NUMPY))
    assert found[0] == expected[0] == winners[:, None].tolist()
    assert_allclose(found[1], expected[1], atol=0.02)


def test_sampling_follows_the_distribution(kernels):
    weights, x, masks = choosing(np.random.default_rng(1), "q8_0", 1)
    draws = np.linspace(0, 1, 400, endpoint=False).tolist()
    masks = masks._replace(banned=masks.banned * 400)
    found, expected = (
        np.bincount(
            np.ravel(k.choose(x.repeat(400, 0), k.vocabulary(weights), masks, 1, 0.8, draws)[0]),
            minlength=700,
        )
        for k in (kernels, NUMPY)
    )
    assert np.count_nonzero(expected) > 3
    assert np.abs(found - expected).max() <= 3


@given(randoms, st.integers(1, 60), st.floats(0, 1), st.integers(1, 30), st.integers(1, 9))
def test_merge_frames(kernels, random, frames, cost, fewest, longest):
    x, gain = normal(random, frames, 48).cumsum(0) + 3, normal(random, 48).tolist()
    found, expected = (k.merge_frames(x, cost, fewest, gain, longest) for k in (kernels, NUMPY))
    assert_array_equal(found[1], expected[1])
    assert_allclose(found[0], expected[0], atol=1e-4)


@given(randoms, st.integers(1, 6))
def test_lstm(kernels, random, steps):
    gates, weights, state = (
        normal(random, steps, 128),
        normal(random, 32, 128) / 4,
        normal(random, 2, 32),
    )
    ours, theirs = state.copy(), state.copy()
    assert_allclose(
        kernels.lstm(gates, kernels.recurrent(weights), ours),
        NUMPY.lstm(gates, weights, theirs),
        atol=1e-4,
    )
    assert_allclose(ours, theirs, atol=1e-4)


@given(randoms, st.integers(1, 12), st.integers(1, 40))
def test_dtw(kernels, random, rows, columns):
    costs = random.integers(-9, 9, (rows, columns)).astype(np.float32)  # ties, and no rounding
    assert kernels.dtw(costs) == NUMPY.dtw(costs)


@given(randoms, st.sampled_from([256, 400]), st.integers(1, 20))
def test_power_spectra(kernels, random, size, frames):
    given = normal(random, 900), random.integers(0, 901 - size, frames), normal(random, size)
    found, expected = (k.power_spectra(*given, empty(frames, 208)) for k in (kernels, NUMPY))
    assert_allclose(found, expected, rtol=1e-4, atol=1e-3)


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=50))
def test_round_to_half(kernels, values):
    assert_array_equal(
        kernels.round_to_half(np.float32(values)), NUMPY.round_to_half(np.float32(values))
    )


@given(randoms, st.sampled_from(["f16", "f32"]))
def test_compact_writes_ggufs_q8_0(kernels, random, storage):
    values = stored(normal(random, 5, 64), storage)
    widened = gguf.quants.dequantize(kernels.compact(values), gguf.GGMLQuantizationType.Q8_0)
    assert_allclose(widened, values, atol=np.abs(values).max() / 220)


def test_wrong_sizes_are_refused_before_memory_is_touched(kernels):
    table = np.zeros((4, 32), np.float32)
    with pytest.raises(ValueError, match="linear needs"):
        kernels.linear(table, kernels.layer(table), empty(4, 3))
    with pytest.raises(ValueError, match="embed needs"):
        kernels.embed(table, array("i", [4]), table, array("i", [0]), empty(1, 32))
