import functools
import logging
from types import SimpleNamespace

from huggingface_hub.utils._xet_progress_reporting import XetDownloadProgressReporter
from tqdm import tqdm

from whisper_ane.common import hub
from whisper_ane.common.control import Control


def test_the_progress_of_a_xet_download_only_rises(monkeypatch):
    def xet_download(repository, name, revision, tqdm_class):
        settings = {"total": 1000, "log_level": logging.INFO, "tqdm_class": tqdm_class}
        with XetDownloadProgressReporter(reconstruction_desc=name, **settings) as bars:
            for received, written in [(300, 0), (600, 100), (700, 800), (1100, 900), (1100, 1000)]:
                report = SimpleNamespace(
                    total_bytes=1000,
                    total_bytes_completed=written,
                    total_transfer_bytes_completed=received,
                    total_bytes_completion_rate=None,
                    total_transfer_bytes_completion_rate=None,
                )
                bars.update_progress(report)
        return name

    monkeypatch.setattr(tqdm, "__init__", functools.partialmethod(tqdm.__init__, mininterval=0))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", xet_download)
    seen = []
    hub.download("me/model", "model.safetensors", None, Control(seen.append))
    done = [progress.done for progress in seen]
    assert done == sorted(done) and {300, 600, 1000} <= set(done)
    assert {progress.total for progress in seen} == {1000} == {done[-1]}
