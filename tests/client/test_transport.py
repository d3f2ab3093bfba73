"""The daemon's ports and the client, over a network that is slow or breaks. Commands have stand-ins."""

import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
import zmq

from bandloom.client import Client
from bandloom.client.endpoint import LocalEndpoint
from bandloom.client.stream import Publisher
from bandloom.daemon.keyring import Keyring
from bandloom.daemon.supervisor.authenticator import Authenticator
from bandloom.daemon.supervisor.broadcast import KEPT_EVENTS, Broadcast
from bandloom.daemon.supervisor.server import CommandServer
from bandloom.protocols import commands
from bandloom.protocols.errors import BandloomError, InputError, NoDaemonError
from bandloom.protocols.frames import FrameHeader
from bandloom.protocols.home import Home
from bandloom.protocols.rpc.status import QueueState
from tests.client.relay import Relay
from tests.rigs import free_ports, until

PIXELS = np.arange(512 * 512, dtype=np.uint16).reshape(512, 512)
HEADER = FrameHeader(number=0, acquisition="a", index=0)


class Ports:
    """The real gate, command port and stream, without devices behind them."""

    def __init__(self, folder):
        self.home, self.key, self.port = Home(folder / "home"), folder / "lab.key", free_ports(3)
        Keyring(self.home).add("lab", self.key, read_only=False)
        self.calls, self.before, self.clients = Counter(), {}, ExitStack()
        self.start()

    def start(self):
        self._stack = ExitStack()
        gate = Authenticator(self.home, ("127.0.0.1", self.port))
        self._stack.callback(gate.close)
        self.broadcast = Broadcast(gate)
        self._stack.callback(self.broadcast.close)
        self._stack.callback(CommandServer(gate, self._handle).close)
        gate.open_to_clients()

    def stop(self):
        self._stack.close()

    def restart(self):
        self.stop()
        self.start()

    def client(self, place="local", **options):
        if place == "local":
            return self.clients.enter_context(Client(self.home.root, **options))
        port = self.port if place == "remote" else place.port
        return self.clients.enter_context(Client(address=f"127.0.0.1:{port}", key=self.key, **options))

    def socket(self, kind, **options):
        address = LocalEndpoint(self.home).address()
        socket = self.clients.enter_context(zmq.Context.instance().socket(kind))
        login = {"plain_username": b"owner", "plain_password": address.secret.encode()}
        for name, value in {"linger": 0, "rcvtimeo": 20_000, **login, **options}.items():
            setattr(socket, name, value)
        socket.connect(address.commands)
        return socket

    def _handle(self, command, call):
        self.calls[command.command] += 1
        self.before.get(command.command, lambda: None)()
        match command:
            case commands.GetFrame():
                return HEADER.replace(number=command.number), [PIXELS]
            case commands.GetEvents():
                return commands.Events(events=self.broadcast.events(command.since))
        return QueueState(jobs=(), held=None)


@pytest.fixture
def ports(tmp_path):
    ports = Ports(tmp_path)
    with ports.clients:
        yield ports
    ports.stop()


@pytest.fixture
def relay(ports):
    with Relay(ports.port) as relay:
        yield relay


def request(number, command="frame"):
    arguments = {"scan": "a", "number": number} if command == "frame" else {}
    return json.dumps({"id": str(number), "command": command, "arguments": arguments}).encode()


def hears(ports, subscription, topic="raw"):
    ports.broadcast.publish(topic, HEADER)
    return subscription.receive(0.05)


def test_every_pipelined_request_is_answered_and_one_that_does_not_read_holds_up_nobody(ports):
    dealer = ports.socket(zmq.DEALER, rcvhwm=1, rcvbuf=65536)
    for number in range(400):
        dealer.send(request(number))
    dealer.send(request(400, "abort"))
    until(lambda: ports.calls["abort"])
    other = ports.client()
    assert [other.frame("a", number).header.number for number in range(20)] == list(range(20))
    assert ports.calls["frame"] < 20 + 60, "frames are not read before there is room for them"
    replies = [json.loads(dealer.recv_multipart()[0]) for _ in range(401)]
    assert sorted(int(reply["id"]) for reply in replies) == list(range(401))
    assert all(reply["result"]["number"] == int(reply["id"]) for reply in replies if int(reply["id"]) < 256)
    assert {reply["error"]["type"] for reply in replies if "error" in reply} == {"BusyError"}


def test_requests_past_the_limit_of_unread_answers_are_counted_in_an_error(ports, monkeypatch):
    monkeypatch.setattr("bandloom.daemon.supervisor.peer.MOST_UNREAD", 50)
    dealer = ports.socket(zmq.DEALER, rcvhwm=1, rcvbuf=65536)
    for number in range(900):
        dealer.send(request(number))
    dealer.send(request(900, "abort"))
    until(lambda: ports.calls["abort"])
    answered = ignored = 0
    while answered + ignored < 901:
        reply = json.loads(dealer.recv_multipart()[0])
        answered += bool(reply["id"])
        ignored += 0 if reply["id"] else int(reply["error"]["message"].split()[0])
    assert answered + ignored == 901 and ignored


def test_any_envelope_comes_back(ports):
    correlating = ports.socket(zmq.REQ, req_correlate=1, req_relaxed=1)
    correlating.send(request(1))
    assert json.loads(correlating.recv_multipart()[0])["id"] == "1"
    dealer = ports.socket(zmq.DEALER)
    for envelope in ([], [b""], [b"{}", b"broker", b"\0\1", b""]):
        for message in (request(2, "queue"), b'{"id": "2", "comand": "queue"}'):
            dealer.send_multipart([*envelope, message])
            *returned, reply = dealer.recv_multipart()
            assert returned == envelope and json.loads(reply)["id"] == "2"


@pytest.mark.parametrize("place", ["local", "remote"])
def test_every_topic_up_to_the_limit_is_heard_from_a_publisher_that_comes_later(ports, place):
    client, topics = ports.client(place), [f"{number:0255}" for number in range(1000)]
    with client.subscribe(*topics) as subscription:
        until(lambda: hears(ports, subscription, topics[0]))
        publisher = Publisher(client.connection.endpoint)
        ports.clients.callback(publisher.close)

        def heard(topic):
            publisher.publish(topic, HEADER)
            return any(each.topic == topic for each in iter(lambda: subscription.receive(0.05), None))

        for topic in topics:
            until(lambda topic=topic: heard(topic))
    for too_much in ([*topics, "more"], ["a" * 256]):
        with pytest.raises(InputError, match="1000 topics"):
            client.subscribe(*too_much)


def test_a_transfer_that_outlasts_the_timeout_is_made_once(ports, relay):
    client = ports.client(relay, timeout=2)
    relay.bytes_a_second = PIXELS.nbytes / 3
    np.testing.assert_array_equal(client.frame("a", 0).pixels, PIXELS)
    client.connection.exchange(commands.Dequeue(scan=None), [PIXELS])
    assert ports.calls["frame"] == ports.calls["dequeue"] == 1


def test_a_read_that_outlasts_the_timeout_runs_once(ports):
    ports.before["frame"] = lambda: time.sleep(3)
    assert ports.client(timeout=2).frame("a", 7).header.number == 7 and ports.calls["frame"] == 1


def test_threads_get_their_own_answers_and_a_change_is_made_once_though_answers_are_lost(ports, relay):
    client = ports.client(relay)
    client.queue()
    relay.cut_after_bytes = relay.answered_bytes
    client.dequeue(None)
    assert relay.cut_after_bytes is None and ports.calls["dequeue"] == 1
    relay.cut_after_bytes = relay.answered_bytes + 5 * PIXELS.nbytes
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: client.frame("a", n).header.number, range(24))) == list(range(24))
    assert relay.cut_after_bytes is None


def test_a_change_is_not_made_again_by_a_restarted_daemon(ports, relay):
    ports.before["dequeue"] = relay.unplug
    client = ports.client(relay)
    with ThreadPoolExecutor(1) as pool:
        change = pool.submit(client.dequeue, None)
        until(lambda: ports.calls["dequeue"])
        ports.restart()
        ports.before.clear()
        relay.plug_in()
        with pytest.raises(NoDaemonError, match="may have been carried out"):
            change.result()
    assert ports.calls["dequeue"] == 1


def test_a_daemon_that_ends_in_a_transfer_is_noticed_long_before_the_timeout(ports):
    with ThreadPoolExecutor(1) as pool:
        with Relay(ports.port) as relay:
            relay.bytes_a_second = 20_000
            reading = pool.submit(ports.client(relay, timeout=120).frame, "a", 0)
            until(lambda: ports.calls["frame"])
        with pytest.raises(NoDaemonError, match="No daemon answers"):
            reading.result(30)


@pytest.mark.parametrize("place", ["local", "remote"])
def test_followers_tell_of_a_restart_and_a_subscription_then_carries_on(ports, place):
    client = ports.client(place)
    events = client.events()
    for _ in range(3):
        ports.broadcast.event("fault", text="old")
        assert next(events).text == "old"
    with client.subscribe("raw") as subscription:
        ports.restart()
        for _ in range(5):
            ports.broadcast.event("fault", text="new")
        with pytest.raises(NoDaemonError, match="restarted"):
            next(events)
        with pytest.raises(NoDaemonError, match="restarted"):
            subscription.receive(20)
        until(lambda: hears(ports, subscription))
        assert next(client.events(since=40)).number == 0
        ports.stop()
        with pytest.raises(NoDaemonError, match="No daemon"):
            while subscription.receive(20):
                pass


def test_events_that_are_no_longer_kept_are_not_skipped_in_silence(ports):
    client = ports.client()
    events = client.events()
    for _ in range(KEPT_EVENTS + 2):
        ports.broadcast.event("light")
    with pytest.raises(BandloomError, match="Events 0 to 1"):
        next(events)
    assert next(client.events(since=0)).number == 2


@pytest.mark.parametrize("reachable", [True, False])
def test_a_subscriber_notices_a_pulled_cable(ports, relay, monkeypatch, reachable):
    monkeypatch.setattr("bandloom.client.channel.UNREACHABLE_S", 3)
    with ports.client(relay, timeout=2 if reachable else 120).subscribe("raw") as subscription:
        relay.unplug()
        if not reachable:
            relay.refuse_new_connections()
        with pytest.raises(NoDaemonError):
            subscription.receive(15)
        if reachable:
            relay.plug_in()
            until(lambda: hears(ports, subscription))


def test_a_daemon_that_is_deaf_for_some_seconds_is_not_taken_for_dead(ports):
    client, awake = ports.client("remote"), threading.Event()
    with client.subscribe("raw") as subscription, ThreadPoolExecutor(1) as pool:
        ports.before["status"] = awake.wait  # It is answered by the thread that reads every request.
        try:
            assert subscription.receive(2) is None
            change = pool.submit(client.dequeue, None)
            assert subscription.receive(3) is None and not change.done()
        finally:
            awake.set()
        change.result()
        until(lambda: hears(ports, subscription))
    assert ports.calls["dequeue"] == 1
