import shutil
from types import SimpleNamespace

import numpy as np

from tests.support import TRAIN, clip
from whisper_ane import load_model
from whisper_ane.bundle import store
from whisper_ane.encoder.coreml import placement
from whisper_ane.encoder.coreml.cache import Packages

ANE, GPU, CPU = "CPU_AND_NE", "CPU_AND_GPU", "CPU_ONLY"


def simulated(path, units):
    return load_model(path, "simulator", threads=1, compute_units=units)


def encode(path, units):
    with simulated(path, units) as model:
        return model.encode(clip(TRAIN))


def same(a, b):
    return all(map(np.array_equal, a.layers, b.layers))


def warnings(caplog):
    ours = (record for record in caplog.records if record.name.startswith("whisper_ane"))
    return [record.getMessage() for record in ours if record.levelname == "WARNING"]


def stages_of(path):
    return Packages.of(store.open_bundle(path), simulated=True).all_stages


def mark_prepared(faults, path):
    """Leaves the caches as a warm-up would, without the second that its processes take."""
    compiler = SimpleNamespace(utils=SimpleNamespace(compile_model=shutil.copytree))
    for stage in stages_of(path):
        stage.compile(compiler)
        placement.remember(stage, placement.Placement())
        (faults.folder / "prepared" / str(stage.compiled).strip("/")).mkdir(parents=True)
