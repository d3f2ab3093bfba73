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
