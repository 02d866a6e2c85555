import pytest

from tests.support import cli


@pytest.fixture
def transcribe(tiny_ggml, tmp_path):
    """`whisper-ane run` in the test's folder."""
    return lambda *words, **settings: cli(
        "run", "--model", tiny_ggml, "--encoder", "cpu", *words, cwd=tmp_path, **settings
    )
