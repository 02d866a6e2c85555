"""The rule that guards every output."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from whisper_ane import StorageError
from whisper_ane.common import guard
from whisper_ane.common.guard import is_kept_copy, publish_guarded, source_digest, write_guarded


@pytest.fixture
def out(tmp_path, home):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def contents(folder):
    return sorted(path.read_bytes() for path in folder.glob("[!.]*"))


def test_our_own_output_of_the_same_source_is_replaced(out):
    write_guarded(out / "x.txt", b"first", "a")
    assert write_guarded(out / "x.txt", b"second", "a") is None
    assert os.listdir(out) == ["x.txt"] and contents(out) == [b"second"]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("case", ["source", "unknown", "edited", "script", "foreign", "lost"])
def test_anything_else_is_kept(out, home, caplog, case, overwrite):
    path, source = out / "x.txt", None if case == "unknown" else "a"
    if case != "foreign":
        first = b"ours" if case == "edited" else b"earlier"
        write_guarded(path, first, "b" if case == "source" else source, has_edits=case == "script")
    path.write_bytes(b"earlier")
    if case == "lost":
        (home / "outputs-1.sqlite").unlink()
    kept = write_guarded(path, b"new", source, overwrite=overwrite)
    assert path.read_bytes() == b"new"
    if overwrite:
        assert kept is None and os.listdir(out) == ["x.txt"] and not caplog.text
    else:
        assert kept.read_bytes() == b"earlier" and str(kept) in caplog.text
        assert is_kept_copy(kept) and kept.suffix == ".txt" and not is_kept_copy(path)


def test_writers_at_the_same_moment_lose_nothing_even_with_the_longest_name(out):
    texts = [f"{number:02}".encode() for number in range(24)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda t: write_guarded(out / f"{'é' * 125}.txt", t, t.decode()), texts))
    assert contents(out) == texts


@pytest.mark.parametrize("fault", ["no home", "damaged"])
def test_without_a_usable_database_the_records_lie_beside_the_outputs(out, home, fault):
    if fault == "no home":
        home.write_text("a file, so that not even root can write into it")
    else:
        home.mkdir()
        (home / "outputs-1.sqlite").write_text("damaged" * 100)
    assert not guard.can_keep_records()
    for text, source in [(b"a1", "a"), (b"a2", "a"), (b"b", "b")]:
        write_guarded(out / "x.txt", text, source)
    assert contents(out) == [b"a2", b"b"]


def test_a_link_is_followed_and_a_private_file_stays_private(out, tmp_path, home):
    real = tmp_path / "real.txt"
    real.write_text("mine")
    real.chmod(0o600)
    (out / "x.txt").symlink_to(real)
    kept = write_guarded(out / "x.txt", b"new", "a")
    assert (out / "x.txt").is_symlink() and (real.read_text(), kept.read_text()) == ("new", "mine")
    files = (real, kept, home / "outputs-1.sqlite")
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def test_a_folder_in_the_way_is_left_alone(out):
    (out / "x.txt").mkdir()
    with pytest.raises(StorageError, match="Cannot write"):
        write_guarded(out / "x.txt", b"new", "a", overwrite=True)
    assert os.listdir(out) == ["x.txt"]


def test_folders_are_guarded_too(out):
    def export(text):
        (out / "draft").mkdir()
        (out / "draft/weights").write_text(text)
        return publish_guarded(out / "draft", out / "m.mlpackage", "model")

    assert export("one") is None and export("two") is None
    (out / "m.mlpackage/notes").write_text("mine")
    assert (export("three") / "notes").read_text() == "mine"
    assert os.listdir(out / "m.mlpackage") == ["weights"]


def test_a_large_recording_is_read_once_until_it_changes(out, monkeypatch):
    reads, digest_of = [], guard.digest_of
    monkeypatch.setattr(guard, "digest_of", lambda path: reads.append(path) or digest_of(path))
    path = out / "x.wav"
    path.write_bytes(bytes(3_000_000))
    first = source_digest(path)
    assert source_digest(path) == first and len(reads) == 1
    path.write_bytes(bytes(100_000) + b"\1" + bytes(2_899_999))
    os.utime(path, (1, 1))
    assert source_digest(path) != first
