import json
import shutil

import pytest

from tests.editor.support import interview
from tests.support import TRAIN
from whisper_ane import render
from whisper_ane.cli import main
from whisper_ane.common.files import digest_of


@pytest.fixture
def saved(tmp_path, home):
    """A transcript's JSON, with its recording and three more formats beside it."""
    result = interview()
    result.audio = str(shutil.copy(TRAIN, tmp_path / "talk.wav"))
    result.audio_sha256 = digest_of(TRAIN)
    path = tmp_path / "talk.json"
    path.write_text(json.dumps(json.loads(render(result, "json")), indent=1))
    assert main(["render", str(path), "-o", str(tmp_path), "-f", "srt,docx,rttm"]) == 0
    return path
