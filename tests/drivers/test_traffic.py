import contextlib
import errno
import random
from unittest.mock import Mock

import pytest

from bandloom.drivers import varispec
from bandloom.drivers.registry import connect
from bandloom.hil.traffic import replay
from bandloom.protocols.errors import InputError
from bandloom.protocols.rig import SerialSpec
from bandloom.simulators.firmware.catalogue import make_device
from tests.drivers.test_faults import DEVICES


@pytest.fixture
def record(serve, tmp_path):
    def record(name, connections=1):
        (spec_class, fields, use), truth = DEVICES[name], make_device(name, {})[0]
        spec = spec_class(port=serve(truth, 0.02), record=str(tmp_path / "unit.jsonl"), **fields)
        for _ in range(connections):
            with contextlib.closing(connect("unit", spec)) as device:
                list(use(device, truth, random.Random(1)))
        return tmp_path / "unit.jsonl"

    return record


@pytest.mark.parametrize("name", DEVICES)
def test_a_recording_replays(record, name):
    recording = record(name, connections=2)
    assert replay(recording) == len(recording.read_text().splitlines()) > 6


def test_other_bytes_or_another_reading_of_them_fail(record, monkeypatch):
    recording = record("varispec")
    with monkeypatch.context() as patch:
        patch.setattr(varispec, "encode", lambda letter, nm: letter + b" %.2f\r" % nm)
        with pytest.raises(AssertionError, match=r"line 2: .*sent b'W \d+\.\d\d.*recorded b'W\d"):
            replay(recording)
    monkeypatch.setattr(varispec.VariSpec, "wavelength_nm", lambda self: self._query(b"W?\r")[0] + 1)
    with pytest.raises(AssertionError, match="line 3: wavelength_nm gave"):
        replay(recording)


def test_a_recording_names_no_code_and_must_be_one(record):
    recording = record("varispec")
    for text, message in [
        (recording.read_text().replace('"varispec"', '"math:pow"'), "only a built-in"),
        ("", "nothing was recorded"),
        ("W500", "line 1 is not"),
    ]:
        recording.write_text(text)
        with pytest.raises(InputError, match=message):
            replay(recording)


def test_a_full_disk_ends_the_recording_and_not_the_use_of_a_shutter(serve, connected, tmp_path, monkeypatch):
    spec = SerialSpec(
        driver="lambda-10-3", port=serve(make_device("lambda", {})[0]), record=str(tmp_path / "a")
    )
    shutters = connected("shutters", spec)
    shutters.set_shutter("A", True)
    monkeypatch.setattr(shutters._file, "write", Mock(side_effect=OSError(errno.ENOSPC, "No space")))
    shutters.set_shutter("A", False)
    assert not any(shutters.shutters().values())
