import struct
import tracemalloc

import gguf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from whisper_ane.bundle.description import Dimensions
from whisper_ane.bundle.ggml import read_ggml, write_ggml
from whisper_ane.common.errors import ModelError

DIMS = Dimensions(300, 1500, 64, 1, 1, 448, 64, 1, 1, 16)
VOCABULARY = [bytes([byte]) for byte in range(256)] + [b"", " über".encode()]
MATRIX = np.random.default_rng(0).standard_normal((3, 256), np.float32)
VOCABULARY_AT = 56 + 16 * 201 * 4


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path, tensors = (
        tmp_path_factory.mktemp("ggml") / "file",
        [("a.bias", MATRIX[0, :3]), ("a.weight", MATRIX)],
    )
    write_ggml(path, DIMS, np.ones((16, 201), np.float32), VOCABULARY, tensors, "q8_0", "ab" * 32)
    return path.read_bytes()


def tensor_record(kind, shape, data):
    return struct.pack("<5i", 2, 1, kind, *shape[::-1]) + b"x" + data


def test_it_reads_what_it_wrote(sound):
    file, kind = read_ggml(memoryview(sound)), gguf.GGMLQuantizationType.Q8_0
    assert (file.dimensions, file.vocabulary, file.fingerprint) == (DIMS, VOCABULARY, "ab" * 32)
    assert_array_equal(file.tensors["a.bias"].floats(), MATRIX[0, :3])
    assert_array_equal(file.tensors["a.weight"].stored(), gguf.quants.quantize(MATRIX, kind))


@pytest.mark.parametrize(
    "name", ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "BF16"]
)
def test_every_type_of_whisper_cpp(sound, name):
    kind = gguf.GGMLQuantizationType[name]
    blocks = np.random.default_rng(0).integers(
        0, 60, gguf.quants.quant_shape_to_byte_shape((3, 256), kind), np.uint8
    )
    file = read_ggml(memoryview(sound + tensor_record(kind, (3, 256), blocks.tobytes())))
    assert_array_equal(file.tensors["x"].stored(), gguf.quants.dequantize(blocks, kind))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-7], "cut short"),
        (lambda data: data + bytes(64), "padded"),
        (lambda data: b"GGUF" + data[4:], "does not begin"),
        (lambda data: data[:44] + struct.pack("<i", 1) + data[48:], "quantized format"),
        (lambda data: data[:4] + struct.pack("<i", 2**31 - 1) + data[8:], "no Whisper model"),
        (lambda data: data[:VOCABULARY_AT] + struct.pack("<i", 2**30), "vocabulary claims"),
        (lambda data: data + tensor_record(0, (2**30, 2**30), b""), "cut short"),
        (lambda data: data + tensor_record(999, (1, 32), b""), "unknown type"),
    ],
)
def test_damage_is_named_and_claimed_sizes_are_not_allocated(sound, spoil, message):
    data = memoryview(spoil(sound))
    tracemalloc.start()
    try:
        with pytest.raises(ModelError, match=message):
            read_ggml(data)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


places = (
    st.integers(0, 56) | st.integers(VOCABULARY_AT, VOCABULARY_AT + 20) | st.integers(-1000, -1)
)


@settings(max_examples=400)
@given(st.lists(st.tuples(places, st.integers(0, 255)), max_size=4), st.none() | places)
def test_any_bytes_give_a_sound_file_or_a_model_error(sound, changes, end):
    data = bytearray(sound)
    for place, byte in changes:
        data[place] = byte
    try:
        for tensor in read_ggml(memoryview(bytes(data[:end]))).tensors.values():
            assert tensor.floats().shape == tensor.shape
    except ModelError as error:
        assert str(error)
