"""The folder that holds generated bundles and compiled models."""

import filecmp
import os
import re
import reprlib
from contextlib import suppress
from pathlib import Path

from whisper_ane.bundle.stock import stock_name
from whisper_ane.common.errors import OptionError

_NAME = re.compile(r"\w[\w .+@-]{0,120}")


def home() -> Path:
    if chosen := os.environ.get("WHISPER_ANE_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("whisper-ane")  # macOS purges Caches, but not this


def models_folder() -> Path:
    return home() / "models"


def cache_folder(package_digest: str) -> Path:
    """Fixed, because macOS remembers its Neural Engine work by a model's full path."""
    return home() / "compiled" / package_digest[:32]


def store_once(file: Path, pattern: str) -> None:
    """Makes `file` a hard link to an equal one that matches `pattern` in a `cache_folder`."""
    filecmp.clear_cache()  # it goes by size and time, which damage may leave as they were
    link = file.with_name(".link")
    with suppress(OSError):  # some disks have no hard links
        for other in home().glob(f"compiled/*/{pattern}"):
            if not other.samefile(file) and filecmp.cmp(other, file, shallow=False):
                link.hardlink_to(other)
                link.replace(file)
                return


def padding_folder(identity: str) -> Path:
    """What a model's short windows and merged frames need on the CPU."""
    return home() / "padding" / identity[:32]


def verified_mark(file_digest: str) -> Path:
    """Holds the stamp that a file had when it was last seen to have this digest."""
    return home() / "verified" / file_digest[:32]


def is_model_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def bundle_folder(name: str) -> Path:
    if not isinstance(name, str) or not is_model_name(name):
        shown = reprlib.repr(name)
        raise OptionError(f"{shown} cannot name a model. Use letters, digits, dots and dashes.")
    return models_folder() / (stock_name(name) or name)
