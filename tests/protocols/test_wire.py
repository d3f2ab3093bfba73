import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from bandloom.protocols.errors import BandloomError, DeviceError, InputError
from bandloom.protocols.rpc import wire


@given(
    arrays.arrays(st.sampled_from(["u1", "<u2", ">u2", "<f4"]), arrays.array_shapes(max_dims=3)), st.text()
)
def test_a_message_survives_the_wire(array, text):
    parts = [
        bytes(part) if isinstance(part, bytes) else part.tobytes()
        for part in wire.encode({"t": text}, [array.T])
    ]
    body, (pixels,) = wire.decode(parts)
    assert body == {"t": text}
    np.testing.assert_array_equal(pixels, array.T)


@pytest.mark.parametrize(
    "parts",
    [
        [],
        [b""],
        [b"[]"],
        [b"\x80\x04K\x01."],
        [b"[" * 100_000],
        [b'{"a": NaN}'],
        [b"{}", b"extra"],
        [json.dumps({"arrays": [{"dtype": "object", "shape": [1]}]}).encode(), b"12345678"],
        [json.dumps({"arrays": [{"dtype": "uint16", "shape": [3]}]}).encode(), b"1234"],
        [json.dumps({"arrays": [{"dtype": "uint16", "shape": [0, 10**30]}]}).encode(), b""],
        [b" " * (wire.MAX_JSON_BYTES + 1)],
    ],
)
def test_a_bad_message_is_an_input_error(parts):
    with pytest.raises(InputError):
        wire.decode(parts)


def test_an_error_keeps_its_kind_and_nothing_else_is_ever_built():
    error = wire.Failure.of(DeviceError("silent", "lctf")).error()
    assert (type(error), str(error), error.device) == (DeviceError, "lctf: silent", "lctf")
    assert type(wire.Failure(type="SystemExit", message="").error()) is BandloomError
