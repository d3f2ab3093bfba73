"""Who gets in, over ZeroMQ and HTTP. Every port here is this test's own daemon's, on loopback."""

import asyncio
import json
import os
import pickle  # noqa: TID251 - to show that a pickle is refused
import random
import shutil
import socket
import ssl
import subprocess
import urllib.error
import urllib.request
import uuid
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import trustme
import zmq
from openapi_spec_validator import validate

from bandloom.client import Client
from bandloom.client.endpoint import LocalEndpoint, RemoteEndpoint
from bandloom.daemon.keyring import Keyring
from bandloom.daemon.supervisor import peer
from bandloom.daemon.supervisor.service import Serving
from bandloom.protocols.commands import COMMANDS
from bandloom.protocols.errors import DeniedError, InputError, NoDaemonError, TooFastError
from bandloom.protocols.home import Home
from bandloom.protocols.rpc.status import Tls
from bandloom.store.cubes import open_cube
from tests.permissions import others_can_read
from tests.rigs import BANDS, bandloom, free_ports, simulated, truth_of, until

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    keyring = Keyring(Home(folder / "home"))
    for name in ("lab", "other", "viewer", "former"):
        keyring.add(name, folder / f"{name}.key", read_only=name == "viewer")
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
    port = free_ports(4)
    tls = Tls(certificate=str(folder / "tls.pem"), key=str(folder / "tls.pem"))
    serving = Serving(http=True, listen=("127.0.0.1", port), http_listen=("127.0.0.1", port + 3), tls=tls)
    with simulated(folder / "home", serving=serving, time_scale=0.2) as rig:
        rig.remote = lambda name, **more: Client(
            address=f"127.0.0.1:{port}", key=folder / f"{name}.key", **more
        )
        rig.token = lambda name: json.loads((folder / f"{name}.key").read_text())["token"]
        rig.keyring, rig.https, rig.http = keyring, f"https://127.0.0.1:{port + 3}", rig.client.status().http
        rig.trust = ssl.create_default_context()
        authority.configure_trust(rig.trust)
        yield rig


def http(url, body=None, context=None, **headers):
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    request = urllib.request.Request(
        url, data, {name.replace("_", "-"): value for name, value in headers.items()}
    )
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    try:
        response = opener.open(request)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        content = response.read()
    return response.status, json.loads(content) if "json" in response.headers["content-type"] else content


def hears_frames(rig, endpoint):
    """Whether a subscriber hears anything in the time that the owner needs to hear 20 frames."""
    with endpoint.connect(zmq.SUB, "stream") as outsider, rig.client.subscribe("preview") as owner:
        outsider.subscribe("")
        rig.client.live(500)
        assert all(owner.receive(60) for _ in range(20))
        rig.client.stop_live()
        return bool(outsider.poll(0))


def test_only_the_owner_can_read_the_secret(rig):
    assert not others_can_read(rig.daemon.home.private)
    assert rig.daemon.home.address_file.is_relative_to(rig.daemon.home.private)


def test_a_wrong_secret_or_an_unknown_key_can_neither_command_nor_subscribe(rig):
    guess = LocalEndpoint(LocalEndpoint(rig.daemon.home).address().replace(secret="guess"))
    known = rig.remote("lab").connection.endpoint
    public, secret = (each.decode() for each in zmq.curve_keypair())
    stranger = RemoteEndpoint(known.address, known.key.replace(public_key=public, secret_key=secret))
    for endpoint in (guess, stranger):
        with pytest.raises(NoDaemonError, match="secret or key"):
            Client(endpoint=endpoint, timeout=0.5).status()
        assert not hears_frames(rig, endpoint)
    assert hears_frames(rig, known)


def test_a_key_scans_and_fetches_but_stays_inside_the_data_folder(rig, tmp_path):
    with rig.remote("lab") as lab:
        job = lab.scan(bands="500,600", out="mine.ome.zarr")
        assert Path(job.path).parent == rig.daemon.home.data and len(list(lab.frames(job))) == 2
        assert lab.status().http is None
        outside = [tmp_path / "a", "../private/a", "mine.ome.zarr/inside"]
        # Windows lets only some accounts make links, and Wine makes none.
        with suppress(OSError):
            (rig.daemon.home.data / "link").symlink_to(tmp_path)
        outside += ["link/a"] * (rig.daemon.home.data / "link").is_symlink()
        if share := os.environ.get("BANDLOOM_TEST_SHARE"):
            outside.append(f"{share}/a")
        for path in outside:
            with pytest.raises(DeniedError, match="data folder"):
                lab.scan(bands="500", out=path)
        for refused in (
            lambda: lab.scan(model="../private/daemon.json"),
            lambda: lab.describe(str(tmp_path)),
        ):
            with pytest.raises(DeniedError):
                refused()


def test_a_read_only_key_only_looks_and_any_other_can_abort(rig):
    with rig.remote("lab") as lab, rig.remote("other") as other, rig.remote("viewer") as viewer:
        job = lab.start_scan(bands=BANDS)
        assert next(viewer.frames(job)).header.number == 0
        lab.pause()
        for refused in (viewer.abort, viewer.snap, viewer.resume, other.resume):
            with pytest.raises(DeniedError):
                refused()
        other.abort()
        assert viewer.wait(job).state == "aborted"


def test_a_damaged_key_locks_nobody_else_out_and_no_log_holds_the_secret(rig, caplog):
    damaged = rig.daemon.home.private / "keys" / "damaged.json"
    damaged.write_text("{")
    with caplog.at_level("DEBUG"), rig.remote("lab") as lab, Client(rig.daemon.home.root) as owner:
        assert lab.status().rig == owner.status().rig
    damaged.unlink()
    assert LocalEndpoint(rig.daemon.home).address().secret not in caplog.text


def test_a_removed_key_stops_working_at_once(rig):
    def hears(subscription):
        text = uuid.uuid4().hex
        rig.daemon.services.broadcast.event("fault", text=text)
        while subscription.poll(300):
            if text.encode() in subscription.recv_multipart()[1]:
                return True
        return False

    with (
        rig.remote("former") as former,
        former.subscribe("map") as told,
        former.connection.endpoint.connect(zmq.SUB, "stream") as removed,
        rig.remote("viewer").connection.endpoint.connect(zmq.SUB, "stream") as kept,
    ):
        removed.subscribe("event")
        kept.subscribe("event")
        former.status()
        until(lambda: hears(removed))
        rig.keyring.remove("former")
        with pytest.raises(DeniedError, match="removed"):
            former.status()
        until(lambda: not hears(removed) and hears(kept))
        assert not hears(removed)
        with pytest.raises(DeniedError, match="removed"):
            told.receive(20)
    assert (
        http(f"{rig.https}/status", None, rig.trust, Authorization=f"Bearer {rig.token('former')}")[0] == 401
    )


def test_a_daemon_needs_no_socket_readers_or_loop_signals_which_windows_lacks(tmp_path, monkeypatch):
    for name in ("add_reader", "add_signal_handler"):
        monkeypatch.setattr(asyncio.SelectorEventLoop, name, getattr(asyncio.AbstractEventLoop, name))
    with simulated(tmp_path, "500") as rig:
        assert len(list(rig.client.frames(rig.client.scan(bands="500")))) == 1


def test_other_addresses_are_refused_without_keys_or_tls(tmp_path):
    assert "bandloom keys" in bandloom("serve", "--sim", "lctf", "--listen", "127.0.0.1:5555", status=2)
    key = bandloom("keys", "add", "lab", "--out", tmp_path / "lab.key")["key"]
    assert not others_can_read(Path(key)) and bandloom("keys") == {"keys": {"lab": "full"}}
    assert "TLS" in bandloom("serve", "--sim", "lctf", "--http-listen", "127.0.0.1:5555", status=2)


def test_http_needs_a_token_and_turns_web_pages_away(rig):
    bare, secret = rig.http.split("/k/")
    assert http(f"{rig.http}/status")[1]["rig"] == rig.rig.name
    assert http(f"{bare}/status", Authorization=f"Bearer {secret}")[0] == 200
    for url in (f"{bare}/status", f"{bare}/k/guess/status", f"{bare}/openapi.json", f"{bare}/stream"):
        assert http(url)[0] == 401
    assert http(f"{rig.http}/scan", {}, Origin="http://127.0.0.1:1")[0] == 403
    assert http(f"{rig.http}/abort")[0] == 405
    assert http(f"{rig.https}/k/{secret}/status", None, rig.trust)[0] == 401


def test_over_https_a_key_has_its_own_rights(rig, tmp_path):
    def send(name, command, body):
        return http(f"{rig.https}/{command}", body, rig.trust, Authorization=f"Bearer {rig.token(name)}")

    assert send("viewer", "status", None)[1]["http"] is None
    assert send("viewer", "scan", {"bands": "500"})[0] == 403
    assert send("lab", "scan", {"bands": "500", "out": str(tmp_path / "a")})[0] == 403
    assert rig.client.wait(send("lab", "scan", {"bands": "500"})[1]["id"]).started_by == "lab"


def test_http_runs_a_retry_once_and_gives_pixels(rig):
    first, again = (
        http(f"{rig.http}/scan", {"bands": "500,510"}, Idempotency_Key="once")[1] for _ in range(2)
    )
    assert first["id"] == again["id"]
    job = rig.client.wait(first["id"])
    (layout,) = http(f"{rig.http}/frame?scan={job.id}&number=1")[1]["arrays"]
    raw = http(f"{rig.http}/frame?scan={job.id}&number=1&array=0")[1]
    np.testing.assert_array_equal(
        np.frombuffer(raw, layout["dtype"]).reshape(layout["shape"]), open_cube(job.path).band(1)
    )
    status, body = http(f"{rig.http}/scan", {"band": "500"})
    assert status == 400 and "did you mean 'bands'" in body["error"]["message"]


def test_http_events_have_a_heartbeat_and_start_afresh_for_a_number_of_an_earlier_run(rig):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{rig.http}/stream?since=1000000", timeout=30) as stream:
        assert stream.readline() == b"id: 0\n"
        assert b":\n" in stream


def test_a_pickle_is_not_a_model(rig, tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps({"weights": [1]}))
    with pytest.raises(InputError):
        rig.client.load_model(tmp_path / "model")
    assert http(f"{rig.http}/load_model?name=model", (tmp_path / "model").read_bytes())[0] == 400
    assert not rig.client.models()


def test_the_descriptions_match_the_table(rig):
    specification = http(f"{rig.http}/openapi.json")[1]
    validate(specification)
    assert {f"/{name}" for name, kind in COMMANDS.items() if not kind.for_hosts} < set(specification["paths"])


@pytest.mark.parametrize(
    ("program", "needs", "example"), [("node", "node", "scan.mjs"), ("sh", "curl", "scan.sh")]
)
def test_clients_in_other_languages(rig, program, needs, example):
    if not shutil.which(needs):
        pytest.skip(f"needs {needs}")
    environment = {**os.environ, "BANDLOOM_HTTP": rig.http, "no_proxy": "127.0.0.1"}
    result = json.loads(
        subprocess.check_output([program, ROOT / "examples/clients" / example], env=environment)
    )
    job = rig.client.scans(count=1)[0]
    assert result.get("reflectance", result.get("values")) == list(rig.client.spectrum(job, 10, 10).values)
    if program == "node":
        assert result["total_counts"] == rig.client.frame(job, 0).pixels.sum()


def test_requests_past_the_rate_are_refused_until_the_sender_rests(monkeypatch):
    clock = SimpleNamespace(perf_counter=lambda: 0.0)
    monkeypatch.setattr(peer, "time", clock)
    limit = peer.RateLimit()
    for _ in range(peer.REQUESTS_A_SECOND - 1):
        limit.admit("hasty")
    with pytest.raises(TooFastError):
        for _ in range(3):
            limit.admit("hasty")
    limit.admit("another")
    clock.perf_counter = lambda: 0.1
    limit.admit("hasty")


def test_garbage_on_our_own_ports_changes_nothing_in_a_running_scan(rig):
    rng, address = random.Random(0), LocalEndpoint(rig.daemon.home).address()
    request = json.dumps({"command": "abort"}).encode()
    garbage = [b"", request[:-3], b"[" * 5000, b" " * (2 << 20), pickle.dumps(request)]
    garbage += [rng.randbytes(rng.randrange(1, 300)) for _ in range(20)]
    ports = [int(url.rpartition(":")[2]) for url in (address.commands, address.stream, address.inlet)]
    job = rig.client.start_scan(bands=BANDS)
    with LocalEndpoint(address).connect(zmq.DEALER, "commands") as sender:
        for message in garbage:
            sender.send(message)
            assert json.loads(sender.recv())["error"]["type"] == "InputError"
            assert not message or http(f"{rig.http}/pause", message[: (1 << 20) + 1])[0] == 400
            for port in ports:
                with socket.create_connection(("127.0.0.1", port)) as raw:
                    raw.send(message[:1000])
    frames = list(rig.client.frames(job))
    assert [round(each.wavelength_nm) for each in truth_of(rig.bench, frames)] == list(range(450, 901, 10))
    assert rig.client.wait(job).state == "complete"
