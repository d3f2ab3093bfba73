import pytest

from bandloom.protocols.errors import InputError
from bandloom.store.files import new_path


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "kept").touch()
    return tmp_path / "old"


def test_a_file_never_takes_the_place_of_a_folder(folder):
    with pytest.raises(InputError, match="is a folder"), new_path(folder, overwrite=True) as draft:
        draft.touch()
    assert (folder / "kept").exists()


def test_a_folder_outlives_an_interrupted_replacement(folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(type(folder), "replace", interrupt)
    with pytest.raises(KeyboardInterrupt), new_path(folder, overwrite=True) as draft:
        draft.mkdir()
    assert [each.name for each in folder.parent.rglob("*")] == ["old", "kept"]


@pytest.mark.parametrize("content", [b"pixels\x1a", b"\x1a", b"a\r\nb\n\x1a\x1a"])
def test_flushing_changes_no_byte(tmp_path, content):
    with new_path(tmp_path / "file") as draft:
        draft.write_bytes(content)
    assert (tmp_path / "file").read_bytes() == content
