"""The simulated devices against the exchanges that their protocols document, with no driver involved."""

import socket
import time

import pytest

from bandloom.simulators.firmware.base import History
from bandloom.simulators.firmware.lambda10 import Lambda10
from bandloom.simulators.firmware.varispec import VariSpec
from bandloom.simulators.ports import SocketPort


def dial(port):
    return socket.create_connection(("127.0.0.1", int(port.url.rsplit(":", 1)[1])), timeout=10)


def converse(line, *exchanges):
    with line.makefile("rb") as replies:
        for request, reply in exchanges:
            line.sendall(request)
            assert replies.read(len(reply)) == reply


def echoed(request, reply=b""):
    return request, request + reply


@pytest.mark.parametrize(
    ("as_manual", "tuned", "error", "after_refusal"),
    [(False, b"W  532.50\r", b"r    12\r", b"W*\r"), (True, b"W 532.50\r", b"R    12\r", b"W 532.50\r")],
)
def test_varispec_tunes_and_keeps_its_error(as_manual, tuned, error, after_refusal):
    with SocketPort(VariSpec(as_manual=as_manual), time_scale=0) as port, dial(port) as line:
        converse(
            line,
            echoed(b"V ?\r", b"v   117  400.00  720.00 52366\r"),
            echoed(b"W 532.50\r"),
            echoed(b"!", b">"),
            echoed(b"W ?\r", tuned),
            echoed(b"W 900\r"),
            echoed(b"@", b"c"),
            echoed(b"W?\r", after_refusal),
            echoed(b"W500\r"),
            echoed(b"R ?\r", error),
            echoed(b"R 1\r"),
            echoed(b"@", b"C"),
        )


def test_varispec_formats_palette_jumps_and_sleep():
    with SocketPort(VariSpec(), time_scale=0) as port, dial(port) as line:
        converse(
            line,
            echoed(b"B 1\r"),
            echoed(b"V?\r", b"117 400.00 720.00 52366\r"),
            *map(echoed, (b"D 500\r", b"D 600\r", b"D 700\r", b"D -1,1\r", b"P 1\r")),
            echoed(b"D?\r", b"2\r500.00\r700.00\r"),
            echoed(b"X 1\r"),
            echoed(b"W?\r", b"500.00\r"),
            *map(echoed, (b"J -10\r", b"M 4\r", b"X 1\r", b"S 52366\r", b"W?\r", b"A 52366\r", b"B 2\r")),
            echoed(b"W >\r", b"W  480.00\r"),
        )


def test_varispec_escape_aborts_the_running_command_and_the_queue():
    with SocketPort(VariSpec()) as port, dial(port) as line:
        converse(line, echoed(b"E 3\rW 450\r"), echoed(b"!", b"<"), echoed(b"\x1b"), echoed(b"!", b">"))
        converse(line, echoed(b"W?\r", b"W  560.00\r"))


@pytest.mark.parametrize(("numbers_modes", "modes"), [(True, b"\xde\x01\r\xdc\x02"), (False, b"\xde\r\xdc")])
def test_lambda_moves_and_reports(numbers_modes, modes):
    firmware = Lambda10(numbers_modes=numbers_modes, local=True, ignores_repeats=True)
    with SocketPort(firmware, time_scale=0) as port, dial(port) as line:
        converse(
            line,
            (b"\xba", b""),  # The keypad has control.
            echoed(b"\xee", b"\r"),
            echoed(b"\x63", b"\r"),
            echoed(b"\xfc\x15", b"\r"),
            echoed(b"\xde\x01\r", b"\r"),
            echoed(b"\xaa", b"\r"),
            (b"\xaa", b""),  # A repeat.
            echoed(b"\xcc", b"\x63\x90\xfc\x15\xaa\xbc" + modes + b"\r"),
        )
    assert firmware.open_shutters.latest == {"A"}


def test_history_cuts_an_interval_at_each_change():
    history = History("a")
    history.record(1, "b")
    history.record(3, "c")
    assert history.during(0, 2) == [(0, 1, "a"), (1, 2, "b")]
    assert history.during(1.5, 2) == [(1.5, 2, "b")]
    assert [history.at(moment) for moment in (0, 1, 9)] == ["a", "b", "c"]


def test_a_port_has_one_owner_and_the_device_outlives_it():
    with SocketPort(VariSpec(), time_scale=0) as port:
        with dial(port) as owner:
            converse(owner, echoed(b"W 450\r"))
            with dial(port) as second:
                assert second.recv(1) == b""
        with dial(port) as successor:
            converse(successor, echoed(b"W?\r", b"W  450.00\r"))


def test_delays_follow_the_baud_the_latency_and_the_time_scale():
    with SocketPort(VariSpec(), baud=9600, latency_ms=16, time_scale=0) as port, dial(port) as line:
        converse(line, echoed(b"E 255\r"), echoed(b"!", b">"))
        port.time_scale = 2
        start = time.perf_counter()
        converse(line, echoed(b"W?\r", b"W  560.00\r"))
        assert time.perf_counter() - start >= 2 * 0.016
