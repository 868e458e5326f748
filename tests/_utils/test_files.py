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
