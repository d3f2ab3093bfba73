"""Each codec against the independently written firmware, in memory."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bandloom.drivers import kurios, lambda10, optosigma, varispec, zaber
from bandloom.simulators.firmware.catalogue import DEVICES, make_device
from bandloom.simulators.firmware.wire import Wire

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
bands = st.integers(42_000, 72_000).map(lambda hundredths: hundredths / 100)
routes = st.tuples(st.integers(1, 99), st.integers(0, 1), st.integers(0, 99))


class InstantWire(Wire):
    def __init__(self, firmware):
        super().__init__(firmware, 9600, 0, 0)

    def ask(self, request):
        self._heard = b""
        self._from_host(request)
        self._run_due()
        return self._heard

    def _deliver(self, data):
        self._heard += data


def answer(name, *requests, **options):
    """Gives the firmware, and its reply to the last request."""
    firmware = make_device(name, {key: str(value).lower() for key, value in options.items()})[0]
    *_, reply = map(InstantWire(firmware).ask, requests)
    return firmware, reply


@quick
@given(st.lists(bands, min_size=1, max_size=6), st.booleans())
def test_varispec_tables(table, as_manual):
    steps = [b"X1\r"] * (len(table) - 1)
    _, reply = answer("varispec", *varispec.encode_table(table), *steps, b"W?\r", as_manual=as_manual)
    assert varispec.decode_number(b"W", reply.removeprefix(b"W?\r")) == table[-1]


@quick
@given(bands, st.sampled_from(["WL", "ST", "BW", "OM", "SL", "OH"]))
def test_a_kurios_reply_fits_only_its_own_question(nm, key):
    _, reply = answer("kurios", kurios.setting("WL", nm).request, kurios.query("WL").request)
    match = kurios.query(key).reply.fullmatch(reply[:-1].strip())
    assert (match and float(match[1])) == (nm if key == "WL" else None)


@quick
@given(st.sampled_from("ABC"), st.integers(0, 9), st.integers(0, 7), st.booleans())
def test_lambda_wheels(wheel, position, speed, numbers_modes):
    move = lambda10.encode_wheel(wheel, position, speed)
    _, reply = answer("lambda", move, lambda10.ASK_STATUS, numbers_modes=numbers_modes)
    assert lambda10.decode_wheels(lambda10.STATUS_REPLY.search(reply)) == dict.fromkeys("ABC", 0) | {
        wheel: position
    }


@quick
@given(routes, st.integers(0, 1_000_000), st.data())
def test_zaber_replies_keep_their_route_and_show_any_damaged_byte(route, steps, data):
    requests = [zaber.encode(route, command) for command in (f"move abs {steps}", "get pos")]
    reply = answer("zaber", *requests, address=route[0], homed=True, checksums=True)[1].strip()
    assert zaber.decode(reply) == (route, True, False, "--", str(steps))
    place = data.draw(st.integers(0, len(reply) - 4))
    assert zaber.decode(reply[:place] + bytes([reply[place] ^ 1]) + reply[place + 1 :]) is None


def test_zaber_checksums_are_the_published_ones():
    assert zaber.checksum(b"01 tools echo") == b"8F"
    assert zaber.encode((1, 1, 6), "move abs 210") == b"/1 1 06 move abs 210:18\n"


@quick
@given(st.integers(-2500, 17_000), st.sampled_from([1, 2]), st.booleans())
def test_optosigma_positions(steps, axis, plus_sign):
    load = optosigma.encode_target(axis, steps).encode() + b"\r\n"
    _, reply = answer("optosigma", load, b"G:\r\n", b"Q:\r\n", axes=2, plus_sign=plus_sign)
    positions = optosigma.decode_positions(optosigma.ASK_STATUS.reply.fullmatch(reply.strip()))
    assert positions == ([steps, 0] if axis == 1 else [0, steps])


WORDS = "/ /1 1 move abs get set pos maxspeed SS SS= IS= DS= WL= OM= BW= = ? : "
WORDS += "A: D: W 1 2 0 - + P S nan . \xb2 \r \n P-LIM= J , D X"


@pytest.mark.parametrize("name", DEVICES)
@quick
@given(st.lists(st.sampled_from([*WORDS.split(" "), " "]), max_size=12), st.binary(max_size=8))
def test_firmware_still_answers_after_junk(name, words, noise):
    question = {"varispec": b"!", "zaber": b"/\n", "lambda": b"\xfd"}.get(name, b"Q:\r\n")
    assert answer(
        name, "".join(words).encode("latin-1") + b"\r\n", noise, b"\r\n\r\xee", b"\xcc\r\n", question
    )[1]
