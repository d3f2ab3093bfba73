"""The slips of a first stage."""

import numpy as np
import pytest

from bandloom.pipeline.registry import stage_class
from bandloom.pipeline.stage import Chain, Stage
from bandloom.protocols.errors import InputError
from bandloom.protocols.frames import Finding
from tests.support.moving_cubes import as_frames, describe


class Nameless(Stage):
    def push(self, frame):
        return frame


class Listless(Nameless):
    topic = "listless"


def test_a_stage_without_a_topic_is_refused():
    with pytest.raises(InputError, match="needs a `topic`"):
        stage_class(f"{__name__}:Nameless")


def test_a_stage_that_gives_no_list_is_named():
    bands = [np.ones((2, 2))]
    with pytest.raises(InputError, match="'listless' must give a list of outputs, not Frame"):
        list(Chain([Listless()], describe(bands), None).push(*as_frames(bands)))


def test_a_finding_takes_numpys_values():
    finding = Finding(acquisition="a", name="b", value={"peak": np.float32(0.5), "counts": np.arange(2)})
    assert finding.value == {"peak": 0.5, "counts": [0, 1]}
