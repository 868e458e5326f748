import os
from pathlib import Path

import pytest

from keras_msrl._utils.files import atomic_path


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    def write(name, fail=False):
        with atomic_path(tmp_path / "out") as scratch:
            scratch.mkdir()
            (scratch / name).touch()
            if fail:
                raise KeyboardInterrupt

    write("first")
    write("second")
    with pytest.raises(KeyboardInterrupt):
        write("third", fail=True)
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "second"]


@pytest.mark.parametrize("url", ["gs://bucket/m.onnx", "ram://m.onnx", Path("s3://bucket/m.onnx")])
def test_a_url_is_refused(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="is a URL"), atomic_path(url):
        pass
    assert not list(tmp_path.iterdir())


def test_permissions_and_links_outlive_a_replacement(tmp_path):
    (tmp_path / "store").mkdir(0o750)
    (tmp_path / "store" / "secret").write_text("old")
    (tmp_path / "store" / "secret").chmod(0o600)
    (tmp_path / "file").symlink_to(tmp_path / "store" / "secret")
    (tmp_path / "folder").symlink_to(tmp_path / "store")
    with atomic_path(tmp_path / "file") as scratch:
        scratch.write_text("new")
        assert scratch.parent.stat().st_mode & 0o777 == 0o700
    assert (tmp_path / "store" / "secret").read_text() == "new"
    with atomic_path(tmp_path / "folder") as scratch:
        scratch.mkdir()
        (scratch / "secret").write_text("newer")
    assert (tmp_path / "file").is_symlink() and (tmp_path / "folder").is_symlink()
    assert (tmp_path / "file").read_text() == "newer"
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("file", "folder")] == [
        0o600,
        0o750,
    ]


def test_a_result_that_cannot_take_its_name_is_kept(tmp_path, monkeypatch):
    def in_use(*_):
        raise PermissionError("The file is being used by another process")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "replace", in_use)
    with (
        pytest.raises(OSError, match="is kept as") as error,
        atomic_path(tmp_path / "model") as new,
    ):
        new.write_text("new")
    assert str(new) in str(error.value)
    assert (new.read_text(), (tmp_path / "model").read_text()) == ("new", "old")


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FileExistsError, match="pipe"), atomic_path(tmp_path / "pipe"):
        pass
