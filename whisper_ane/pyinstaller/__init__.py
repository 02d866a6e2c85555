"""PyInstaller finds our hook through this, so that freezing an app needs no flags."""

from pathlib import Path


def hook_folders() -> list[str]:
    return [str(Path(__file__).parent)]
