"""Where a stage host's frames come from, when not straight from the camera."""

import time
from collections.abc import Iterator

from ...client import Client
from ...client.stream import QUIET_S
from ...protocols.frames import Frame
from ...protocols.rpc.status import Job
from ...protocols.scan import ScanDescription

# With frames stored that the earlier host has not passed on, this long a silence means that they are lost.
UPSTREAM_SILENCE_S = 3.0


class GapError(Exception):
    """A frame of the earlier host was missed. Those are not stored, so it cannot be fetched."""


class Upstream:
    """The frames that another host's last stage publishes."""

    def __init__(self, client: Client, topic: str) -> None:
        self._client = client
        self._topic = topic
        self._subscription = client.subscribe(topic)

    def frames(self, description: ScanDescription) -> Iterator[Frame]:
        wanted, heard = 0, time.perf_counter()
        while wanted < description.frame_count:
            message = self._subscription.receive(QUIET_S)
            if message and message.topic == self._topic and message.body.get("scan_id") == description.id:
                frame = message.frame()
                if frame.header.number != wanted:
                    raise GapError
                yield frame
                wanted, heard = wanted + 1, time.perf_counter()
                continue
            job = self._client.job(description.id)
            if job.frames_written == wanted:
                if not job.acquiring:
                    return
                heard = time.perf_counter()
            elif time.perf_counter() - heard > UPSTREAM_SILENCE_S:
                raise GapError


def current_frames(client: Client, job: Job) -> Iterator[Frame]:
    """Once a scan with retakes has ended: the frames that count, in the order that they were first taken."""
    while client.job(job).acquiring:
        time.sleep(QUIET_S / 5)
    # A later frame takes the place of an earlier one, and keeps its position.
    newest = {(header.acquisition, header.index): header.number for header in client.describe(job).frames}
    return (client.frame(job, number) for number in newest.values())
