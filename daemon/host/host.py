"""Runs each scan's frames through the stages, and hands their outputs to the daemon."""

import faulthandler
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import TypeVar

from numba.core import event

from ...client import Client
from ...client.stream import EVENT, QUIET_S, Publisher
from ...pipeline.registry import stage_class, with_added
from ...pipeline.runner import PipelineRunner
from ...pipeline.stage import Output
from ...protocols.commands import FinishWork, GetModel, GetWork, PutFinding, PutMap, PutProduct, ScanContents
from ...protocols.data.cube import KeptReferences
from ...protocols.errors import BandloomError, InputError, NoDaemonError
from ...protocols.frames import ClassMap, Frame
from ...protocols.products import Product
from ...protocols.rig import HostSpec
from ...protocols.rpc.status import Job
from ...protocols.rpc.wire import Failure
from ...protocols.scan import ScanDescription
from ...store.model import model_from_bytes

TICK_S = 0.25

Item = TypeVar("Item")


class StageWatchdog(event.Listener):
    """Calls `on_stuck` when the stages make no progress in time.

    Taking a frame, giving an output and each pass of numba's compiler count as progress.
    """

    def __init__(self, timeout_s: float, on_stuck: Callable[[], None]) -> None:
        self._working = False
        self._ticks = 0
        event.register("numba:run_pass", self)
        threading.Thread(target=self._watch, args=(timeout_s, on_stuck), name="watchdog", daemon=True).start()

    def timing(self, outputs: Iterable[Item]) -> Iterator[Item]:
        """Passes outputs on, holding the stages to the time-out for making each."""
        return self._each(outputs, working=True)

    def excusing(self, frames: Iterable[Item]) -> Iterator[Item]:
        """Passes frames on, without counting the wait for each against the stages."""
        return self._each(frames, working=False)

    def on_start(self, event: event.Event) -> None:
        self._ticks = 0

    def on_end(self, event: event.Event) -> None:
        self._ticks = 0

    def _each(self, items: Iterable[Item], working: bool) -> Iterator[Item]:
        remaining = iter(items)
        while True:
            self._working, self._ticks = working, 0
            try:
                item = next(remaining)
            except StopIteration:
                return
            finally:
                self._working, self._ticks = not working, 0
            yield item

    def _watch(self, timeout_s: float, on_stuck: Callable[[], None]) -> None:
        # Counted rather than timed, so that a suspension is not held against a stage.
        while self._ticks * TICK_S <= timeout_s:
            time.sleep(TICK_S)
            self._ticks += self._working
        on_stuck()


ALIVE_S = 5.0
# With frames stored that the earlier host has not passed on, this long a silence means that they are lost.
UPSTREAM_SILENCE_S = 3.0


class StageHost:
    """Runs one host's stages on every scan.

    A host that comes after another takes that one's frames. Where it misses any, it starts again
    from the raw frames and runs the earlier stages itself, which gives the same result.
    """

    def __init__(self, name: str, hosts: Mapping[str, HostSpec], client: Client) -> None:
        if name not in hosts:
            raise InputError(f"The rig has no host '{name}'; it has {', '.join(hosts)}.")
        self._name = name
        self._client, self._hosts = client, hosts
        self._own, self._earlier = hosts[name].stages, _stages_before(name, hosts)
        self._earlier_topics = {stage_class(stage).topic for stage in self._earlier}
        self._earlier_topics -= {stage_class(stage).topic for stage in self._own}
        self._upstream = Upstream(client, stage_class(self._earlier[-1]).topic) if self._earlier else None
        self._publisher = Publisher(client.connection.endpoint)
        self._model_file = b""
        self._runners: dict[tuple[str, ...], PipelineRunner] = {}
        self._timeout_s = hosts[name].timeout_s
        self._watchdog = StageWatchdog(self._timeout_s, self._give_up)
        self._scan = ""

    def serve(self) -> None:
        threading.Thread(target=self._stay_known, name="alive", daemon=True).start()
        with self._client.subscribe(EVENT) as events:
            while True:
                job = self._client.call(GetWork(host=self._name)).job
                if job is None:
                    events.receive(QUIET_S)
                    continue
                failure = None
                try:
                    self._process(job)
                except NoDaemonError:
                    raise
                except Exception as error:
                    if not isinstance(error, BandloomError):
                        logging.getLogger(__name__).exception("A stage failed on scan %s", job.id)
                    failure = Failure.of(error)
                self._client.call(FinishWork(host=self._name, scan=job.id, failure=failure))

    def _stay_known(self) -> None:
        with suppress(NoDaemonError):
            while True:
                time.sleep(ALIVE_S)
                self._client.call(GetWork(host=self._name))

    def _give_up(self) -> None:
        """Ends the process, since a stuck thread cannot be stopped. A local host is started again."""
        stuck = BandloomError(
            f"A stage of host '{self._name}' made no progress in {self._timeout_s:g} s; the host's log shows "
            f"where. `resume` tries again. If the stage is only slow, raise hosts.{self._name}.timeout_s."
        )
        try:
            logging.getLogger(__name__).error("%s", stuck)
            faulthandler.dump_traceback()
            self._client.call(FinishWork(host=self._name, scan=self._scan, failure=Failure.of(stuck)))
        finally:
            os._exit(1)

    def _process(self, job: Job) -> None:
        self._scan = job.id
        contents = self._client.describe(job)
        revised = job.retaking or any(header.supersedes is not None for header in contents.frames)
        images, plan = contents.description.images, contents.description.plan
        own = with_added(self._own, plan.stages if plan else (), self._hosts)
        if self._upstream and not revised and len(images) == 1 and not images[0].bayer:
            with suppress(GapError):
                return self._run(contents, own, self._upstream.frames(contents.description))
        frames = current_frames(self._client, job) if revised else self._client.frames(job)
        self._run(contents, (*self._earlier, *own), frames)

    def _run(self, contents: ScanContents, stages: tuple[str, ...], frames: Iterable[Frame]) -> None:
        scan = contents.description.id

        def references(name: str) -> KeptReferences:
            fetch = partial(self._client.reference_frame, scan, name)
            return KeptReferences(contents.description.image(name), contents.references[name], fetch)

        def stopped_short() -> bool:
            # The light is checked after the last frame, and no verdict may come before that.
            polls = self._watchdog.excusing(map(self._client.job, repeat(scan)))
            while (job := next(polls)).acquiring:
                time.sleep(QUIET_S / 25)
            return job.state in ("aborted", "failed")

        runner = self._runner(contents, stages)
        outputs = runner.run(contents.description, self._watchdog.excusing(frames), references, stopped_short)
        for topic, output in self._watchdog.timing(outputs):
            if topic not in self._earlier_topics:
                self._hand_in(scan, topic, output)

    def _runner(self, contents: ScanContents, stages: tuple[str, ...]) -> PipelineRunner:
        """Gives a cached runner: preparing a model takes time, and the next scan mostly uses the same."""
        if contents.description.classified and "classify" in stages:
            _, (file,) = self._client.connection.exchange(GetModel(scan=contents.description.id))
            if file.tobytes() != self._model_file:
                self._model_file, self._runners = file.tobytes(), {}
        if stages not in self._runners:
            model = model_from_bytes(self._model_file) if self._model_file else None
            self._runners[stages] = PipelineRunner(model, stages)
        return self._runners[stages]

    def _hand_in(self, scan: str, topic: str, output: Output) -> None:
        if isinstance(output, Frame):
            self._publisher.publish(topic, output.header, [output.pixels])
        elif isinstance(output, ClassMap):
            command = PutMap(header=output.header.model_copy(update={"scan_id": scan}))
            self._client.connection.exchange(command, [output.labels, output.probabilities])
        elif isinstance(output, Product):
            header = output.header.model_copy(update={"scan_id": scan})
            self._client.connection.exchange(PutProduct(header=header), [output.values])
        else:
            self._client.call(PutFinding(finding=output.model_copy(update={"scan_id": scan})))


def _stages_before(name: str, hosts: Mapping[str, HostSpec]) -> tuple[str, ...]:
    after = hosts[name].after
    return (*_stages_before(after, hosts), *hosts[after].stages) if after else ()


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
    """Waits for a scan with retakes to end, and gives the frames that count, in the order first taken."""
    while client.job(job).acquiring:
        time.sleep(QUIET_S / 5)
    # A later frame takes the place of an earlier one, and keeps its position.
    newest = {(header.acquisition, header.index): header.number for header in client.describe(job).frames}
    return (client.frame(job, number) for number in newest.values())
