"""The home's order and ages when the clock is set, and its small files when they are damaged."""

import time
from datetime import datetime

import pytest

from bandloom.client import Client
from bandloom.daemon.acquisition.preflight import ages
from bandloom.daemon.acquisition.safety.lamps import LampBook
from bandloom.daemon.keyring import Keyring, private_folder
from bandloom.daemon.supervisor import catalogue
from bandloom.daemon.supervisor.catalogue import ScanCatalogue
from bandloom.daemon.supervisor.jobs import Jobs
from bandloom.daemon.supervisor.queue import ScanQueue
from bandloom.protocols.errors import BandloomError, DamagedError, InputError
from bandloom.protocols.home import Home
from bandloom.protocols.rig import Safety
from tests.daemon.acquiring import acquiring, plan_of

PLAN = plan_of({"bands": "550,850"})


@pytest.fixture
def home(tmp_path):
    return Home.find(tmp_path)


@pytest.fixture
def set_clock(monkeypatch):
    """With `restart`, as a process that begins after the step would see it."""
    true_time, booted_at = time.time, ages._BOOTED_AT

    class Stepped(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(time.time(), tz)

    def step(seconds, restart=False):
        monkeypatch.setattr(time, "time", lambda: true_time() + seconds)
        if restart:
            monkeypatch.setattr(ages, "_BOOTED_AT", booted_at + seconds)

    monkeypatch.setattr(catalogue, "datetime", Stepped)
    monkeypatch.setattr("bandloom.daemon.acquisition.engine.run.datetime", Stepped)
    return step


def test_ages_and_lamps_hold_when_the_clock_is_set(tmp_path, set_clock, monkeypatch):
    with acquiring(tmp_path) as rig:
        rig.references(PLAN)
        hours = rig.instrument.lamps.book["xenon"].hours
        assert rig.run(PLAN, on_frame=lambda frame: set_clock(86_400)).complete
        for seconds in (86_400, -86_400):
            set_clock(seconds, restart=True)
            rig.restart()
            rig.scan(PLAN)
        assert rig.instrument.lamps.book["xenon"].hours == pytest.approx(hours, abs=0.05)
        rig.restart(safety=Safety(white_max_age_h=1e-7))
        with pytest.raises(InputError, match=r"white reference.* h old"):
            rig.run(PLAN)
        monkeypatch.setattr(ages, "_boot", lambda: "another")
        rig.restart()
        rig.set("infrared", "on_for_min", 60.0)
        rig.set("xenon", "on_for_min", 60.0)
        with pytest.raises(InputError, match="set back"):
            rig.run(PLAN)


def test_a_step_forward_does_not_warm_a_lamp(home, set_clock):
    LampBook(home.root).note("xenon", lit_at=ages.steady_time())
    set_clock(500, restart=True)
    assert 0 <= ages.steady_time() - LampBook(home.root)["xenon"].lit_at < 100


def test_ids_rise_though_the_clock_goes_back_between_daemons(home, set_clock):
    before = ScanCatalogue(home)
    before.place(first := before.new_id(), "white").mkdir()
    set_clock(-600)
    after = ScanCatalogue(home)
    ids = [first, *(after.new_id() for _ in range(5))]
    assert ids == sorted(set(ids))


@pytest.mark.parametrize("damage", [b"", b"\xff\x00\xfe", b'{"entries": 3}'])
def test_a_damaged_state_file_is_set_aside_or_named(home, damage):
    scans = ScanCatalogue(home)
    note = home.root / "scans-elsewhere" / scans.new_id()
    key = private_folder(home) / "keys/lab.json"
    files = home.root / "queue.json", home.root / "lamps.json", home.private / "server.key"
    for path in (*files, home.address_file, note, key):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(damage)

    state = ScanQueue(home, Jobs(None, ()), scans, None).state()
    (aside,) = home.root.glob("queue-damaged-*")
    assert not state.jobs and aside.name in state.held and aside.read_bytes() == damage
    assert scans.scan_ids() == [note.name] and not Keyring(home).keys()
    Keyring(home).remove("lab")
    with pytest.raises(DamagedError, match=note.name):
        scans.open(note.name, None)
    with pytest.raises(DamagedError, match=r"lamps\.json"):
        LampBook(home.root)
    with pytest.raises(DamagedError, match=r"server\.key"):
        Keyring(home).server_secret()
    with pytest.raises(BandloomError, match=r"daemon\.json"), Client(home.root, timeout=1) as client:
        client.status()
