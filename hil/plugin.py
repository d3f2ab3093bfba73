"""The pytest plugin. Every pytest run loads it, so it imports the rest only when a fixture is used."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import pytest

from ..protocols.errors import BandloomError

if TYPE_CHECKING:
    from ..client import Client
    from ..protocols.rig import Rig
    from ..simulators.bench import Bench
    from .conformance.report import CheckResult
    from .mixing import RigChoice
    from .under_test import RigUnderTest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("bandloom").addoption
    add("--bandloom-rig", metavar="FILE", help="A rig file.")
    add("--bandloom-sim", metavar="SIM", help="A simulated rig; lctf if no rig is given.")
    add(
        "--bandloom-real",
        metavar="NAME",
        action="append",
        default=[],
        help="With both: take this device from the rig file. BENCH_NAME=RIG_NAME if they differ.",
    )
    add("--bandloom-size", metavar="COLUMNSxROWS", default="348x260", help="The simulated sensor.")
    add("--bandloom-move", action="store_true", help="Let real devices move, ignite and open the light.")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "bandloom_check" in metafunc.fixturenames:
        from .under_test import cases_of

        try:
            cases = cases_of(_choice(metafunc.config))
        except BandloomError as error:
            pytest.fail(str(error), pytrace=False)
        metafunc.parametrize("bandloom_check", cases, ids=str, indirect=True)


@pytest.fixture(scope="session")
def _bandloom_session(pytestconfig: pytest.Config) -> Iterator["RigUnderTest"]:
    from .under_test import RigUnderTest

    with closing(RigUnderTest(_choice(pytestconfig), bool(pytestconfig.getoption("bandloom_move")))) as rig:
        yield rig


@pytest.fixture
def _bandloom(request: pytest.FixtureRequest, _bandloom_session: "RigUnderTest") -> Iterator["RigUnderTest"]:
    """Sets the rig up for whichever fixture the test names, since a port has one owner."""
    owners = {"bandloom_client", "bandloom_check", "bandloom_device"} & set(request.fixturenames)
    if len(owners) > 1:
        pytest.fail(f"A test cannot use both {' and '.join(sorted(owners))}: a port has one owner.", False)
    if "bandloom_client" in owners:
        _require_consent(_bandloom_session, *_bandloom_session.choice.real)
        _bandloom_session.use("daemon")
    else:
        _bandloom_session.use("checks" if "bandloom_check" in owners else "nobody")
    yield _bandloom_session
    _bandloom_session.tidy()


@pytest.fixture
def bandloom_rig(_bandloom: "RigUnderTest") -> "Rig":
    """The description of the rig under test."""
    return _bandloom.ready.rig


@pytest.fixture
def bandloom_bench(_bandloom: "RigUnderTest") -> "Bench":
    """The simulated bench. Its faults end with the test."""
    return _bandloom.ready.bench or pytest.skip("The rig is all real, so there is no simulated bench.")


@pytest.fixture
def bandloom_client(_bandloom: "RigUnderTest") -> "Client":
    """A client of a daemon that runs the rig."""
    return _bandloom.client


@pytest.fixture
def bandloom_device(_bandloom: "RigUnderTest") -> Iterator[Callable[[str], Any]]:
    """Gives a device's driver by its name. The light is closed after the test."""
    with _bandloom.devices() as connect:

        def device(name: str) -> Any:
            _require_consent(_bandloom, name)
            return connect(name)

        yield device


@pytest.fixture
def bandloom_check(request: pytest.FixtureRequest, _bandloom: "RigUnderTest") -> Callable[[], "CheckResult"]:
    """Repeats the test for each conformance check. Calling it makes the check, and may fail or skip."""

    def run() -> "CheckResult":
        result = request.param.run(_bandloom.session)
        request.node.user_properties += result.figures.items()
        if result.outcome == "failed":
            pytest.fail(result.message, pytrace=False)
        if result.outcome == "skipped":
            pytest.skip(result.message)
        return result

    return run


def _require_consent(rig: "RigUnderTest", *devices: str) -> None:
    if not rig.may_move and (real := [name for name in devices if name in rig.choice.real]):
        pytest.skip(f"It could move real devices ({', '.join(real)}): add --bandloom-move.")


def _choice(config: pytest.Config) -> "RigChoice":
    from ..simulators.bench import BenchConfig
    from .mixing import RigChoice

    given = config.option
    sim = given.bandloom_sim or (None if given.bandloom_rig else "lctf")
    shape = given.bandloom_size.lower().split("x")[::-1]
    bench = BenchConfig.parse({"rig": sim, "shape": shape}, "--bandloom-sim") if sim else None
    return RigChoice.of(given.bandloom_rig, bench, given.bandloom_real)
