"""Runs the checks of `bandloom check` on a few devices, without a bench around them."""

from bandloom.hil.conformance.session import Session
from bandloom.hil.conformance.suite import cases
from bandloom.hil.mixing import ReadyRig
from bandloom.protocols.home import Home
from bandloom.protocols.rig import Rig


def rig_of(section, specs):
    """The camera and the lamp that every rig needs are there, but cannot be connected."""
    usual = {
        "cameras": {"unused": {}},
        "controllers": {"sutter": {"driver": "lambda-10-3", "port": "loop://"}},
        "lamps": {"lamp": {"controller": "sutter"}},
    }
    return Rig.parse(usual | {section: specs}, "rig")


def checked(folder, section, specs, only=None):
    """The names of the checks, all of which passed."""
    rig = rig_of(section, specs)
    with Session(ReadyRig(rig, Home(folder), {})) as session:
        results = [case.run(session) for case in cases(rig, only or specs)]
    assert all(result.outcome == "passed" for result in results), results
    return {result.name for result in results}
