"""The checks that every kind of device gets: that it connects, and what its serial line costs."""

from ...daemon.acquisition.instrument import reported_nm
from ..mixing import sections, spec_of
from .report import CheckFinding, NotApplicableError, require
from .session import Session

SLOW_BAUD = 19200
SLOW_REPLY_MS = 6.0
# Questions that move nothing.
QUESTIONS = {
    "controllers": lambda controller: controller.shutters(),
    "lamps": lambda lamp: lamp.is_on(),
    "filters": reported_nm,
    "stages": lambda stage: stage.is_homed(),
}


def connects(session: Session, name: str) -> CheckFinding:
    identity, advice = session.device(name).identity, []
    if name in session.rig.cameras:
        probe = session.device(name)
        probe.whole()  # Only this applies its properties.
        if getattr(probe.camera, "echoes_exposure", False):
            advice.append(
                "Its adapter repeats any exposure that it is asked for, so only `linearity` proves them. "
                "It also stops the cooler when this check ends: start `serve` soon, to keep the sensor cold."
            )
    require(identity, "It tells no identity, so its references could be taken for another's.")
    return CheckFinding(f"{identity}.", advice=advice)


def line(session: Session, name: str) -> CheckFinding:
    device, section = session.device(name), sections(session.rig)[name]
    exchanges = session.stopwatches[name].exchanges
    exchanges.clear()
    answers = [QUESTIONS[section](device) for _ in range(10)]
    require(all(answer == answers[0] for answer in answers), "It gives different answers to one question.")
    if len(exchanges) < 2:
        raise NotApplicableError("Its line cannot be timed: its driver asks it nothing, or uses no `Link`.")
    baud = spec_of(session.rig, name).baud or getattr(device, "baud", None)
    byte_s = 10 / baud if baud else 0.0
    # The second quickest: the first request may meet an adapter's timer just as it runs out.
    latency_ms = max(0.0, 1000 * sorted(seconds - count * byte_s for count, seconds in exchanges)[1])
    finding = CheckFinding(
        f"It answers alike each time, {latency_ms:.1f} ms after a request"
        + (f" at {baud} baud." if baud else "."),
        {"latency_ms": round(latency_ms, 1), **({"baud": baud} if baud else {})},
    )
    if section == "lamps":  # No frame waits for a lamp's supply.
        return finding
    if baud and baud <= SLOW_BAUD:
        finding.advice.append(
            f"At {baud} baud each command takes about {20_000 * byte_s:.0f} ms: "
            "use a faster rate or the USB port, if it has one."
        )
    if latency_ms > SLOW_REPLY_MS:
        finding.advice.append(
            f"Each reply waits {latency_ms:.0f} ms, as behind a USB adapter: set its latency timer to 1 ms."
        )
    return finding
