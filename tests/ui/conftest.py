import pytest

from tests.support.browser import CHROMIUM, chromium


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("the bench screen is tested in Chromium, which is not on PATH")
    with chromium() as started:
        yield started
