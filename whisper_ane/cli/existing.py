"""--skip-existing: whether the files under an input's name were made from that input.

Recorders use the same names again and again, so a name alone cannot tell. A small database in the
home folder keeps a hash of each output's path beside a fingerprint of its recording. Outputs that
it does not know are taken to belong to the input that has their name.
"""

import hashlib
import logging
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from whisper_ane.bundle.home import home
from whisper_ane.cli.inputs import STDIN, Input, name_key, numbered_names
from whisper_ane.cli.outputs import Outputs

_DATABASE = "outputs-1.sqlite"
# A fingerprint reads this much, spread over the file, so that a large archive is skipped quickly.
_BLOCKS, _BLOCK_BYTES = 16, 16_384

log = logging.getLogger(__name__)


def remember_source(outputs: Outputs, item: Input) -> None:
    if keys := _existing_keys(outputs, item):
        fingerprint = _fingerprint(item.path)
        rows = ", ".join(["(?, ?)"] * len(keys))
        values = [value for key in keys for value in (key, fingerprint)]
        _query(f"REPLACE INTO outputs VALUES {rows}", values)


def is_done(outputs: Outputs, item: Input) -> bool:
    return all(map(os.path.exists, outputs.paths(item).values()))


def avoid_others_outputs(outputs: Outputs, inputs: Sequence[Input]) -> None:
    """Renames each input whose name is taken by the outputs of another recording."""
    taken = {name_key(item.output) for item in inputs}
    for item in inputs:
        sources = _recorded_sources(outputs, item) - {None}
        if not sources:
            continue
        fingerprint = _fingerprint(item.path)
        if fingerprint is None or sources == {fingerprint}:
            continue
        for name in _other_names(item):
            is_free = _recorded_sources(outputs, Input(item.path, name)) <= {fingerprint}
            if is_free and name_key(name) not in taken:
                item.output = name
                taken.add(name_key(name))
                break


def _other_names(item: Input) -> Iterator[Path]:
    yield Path(os.path.abspath(item.path)).parent.name / item.output
    yield from numbered_names(item.output)


def _recorded_sources(outputs: Outputs, item: Input) -> set[str | None]:
    """A fingerprint for each of the item's outputs that exists, or None where it is unknown."""
    keys = _existing_keys(outputs, item)
    if not keys:
        return set()
    marks = ", ".join("?" * len(keys))
    recorded = dict(_query(f"SELECT path, source FROM outputs WHERE path IN ({marks})", keys))
    return {recorded.get(key) for key in keys}


def _existing_keys(outputs: Outputs, item: Input) -> list[str]:
    paths = [os.path.realpath(path) for path in outputs.paths(item).values()]
    return [hashlib.sha256(os.fsencode(path)).hexdigest() for path in filter(os.path.exists, paths)]


def _fingerprint(path: str) -> str | None:
    if path == STDIN or not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            digest = hashlib.sha256(str(size).encode())
            for start in range(0, size, max(_BLOCK_BYTES, size // _BLOCKS)):
                file.seek(start)
                digest.update(file.read(_BLOCK_BYTES))
    except OSError:
        return None
    return digest.hexdigest()


def _query(statement: str, values: Sequence[str | None]) -> list[tuple[str, str | None]]:
    """A home that cannot be written is no reason to stop, so any failure gives no rows."""
    try:
        home().mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(home() / _DATABASE)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS outputs (path TEXT PRIMARY KEY, source)")
            return database.execute(statement, values).fetchall()
    except (OSError, sqlite3.Error) as error:
        log.debug("Cannot use %s: %s", home() / _DATABASE, error)
        return []
