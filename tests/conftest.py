import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test touches the user's own state."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("BANDLOOM_HOME", str(home))
    return home
