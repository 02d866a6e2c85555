"""What an app needs that PyInstaller cannot see, and what it should leave out."""

import importlib.util

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

_NOT_FOR_APPS = ("generator", "diagnosis", "cli", "server", "pyinstaller", "__main__")

# The public names and the child processes' functions are imported by name.
hiddenimports = collect_submodules(
    "whisper_ane", lambda name: name.partition(".")[2].split(".")[0] not in _NOT_FOR_APPS
)
excludedimports = ["whisper_ane.generator", "torch", "whisper", "huggingface_hub"]
excludedimports += ["dask", "distributed"]  # only a cluster needs them, and they take torch along
datas = collect_data_files("whisper_ane")
if importlib.util.find_spec("coremltools"):
    hiddenimports += ["coremltools.libcoremlpython", "coremltools.libmilstoragepython"]
