"""The acquisition process. One thread uses the devices; the others can always close the light."""

import os
import queue
import sys
import threading
import time
from contextlib import nullcontext
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from ...client.endpoint import LocalEndpoint
from ...client.stream import PREVIEW, RAW, Publisher
from ...protocols.errors import BandloomError, DeviceError
from ...protocols.frames import Frame
from ...protocols.home import Home
from ...protocols.rpc import wire
from ...protocols.rpc.status import DeviceSetting, Light
from ...protocols.rpc.wire import Failure
from .. import messages
from ..children import HEARTBEAT_S, Parent
from ..messages import AcquisitionTask, Done, Progress, Task
from ..termination import on_termination
from .engine import manual
from .engine.run import Run
from .engine.sequencer import Sequencer
from .instrument import Instrument
from .preflight.estimate import dry_run
from .safety import stuck_shutter
from .safety.shutters import SLEPT, LightCutError, staying_awake

# Once the light is closed, a job has this long to store what it took.
LEAVING_S = 1.5
# How often a shutter that was lost is looked for again, and how often idle devices are read.
RECONNECT_S = 1.0
REFRESH_S = 3.0
# After a longer gap the subject may have moved or gone, which only `resume` looks into.
LONGEST_GAP_S = 5.0
FLUSH_S = 0.2
MOST_LIVE_FRAMES = 1_000_000
_REQUESTS: TypeAdapter[messages.Request] = TypeAdapter(messages.Request)


class AcquisitionProcess:
    def __init__(self, parent: Parent) -> None:
        setup = messages.Setup.model_validate_json(parent.setup)
        self._parent = parent
        self._publisher = Publisher(LocalEndpoint(setup.address))
        self._instrument = Instrument(setup.rig, Home.find(setup.home), self._on_light)
        self._tasks: queue.SimpleQueue[tuple[Task, Sequencer] | None] = queue.SimpleQueue()
        self._sequencer: Sequencer | None = None
        self._reporting = threading.Lock()
        self._leaving = threading.Event()
        self._ticked = self._supervised = time.perf_counter()

    def run(self) -> None:
        worker = threading.Thread(target=self._work, name="devices", daemon=True)
        worker.start()
        threading.Thread(target=self._read_requests, name="requests", daemon=True).start()
        if sys.platform == "win32":
            from ..windows_events import before_sleep

            before_sleep.append(lambda: self._fail(SLEPT))
        with on_termination(lambda: threading.Thread(target=self._leaving.set).start()):
            while not self._leaving.wait(HEARTBEAT_S) and worker.is_alive():
                if hung := self._instrument.overdue():
                    self._instrument.shutters.cut()
                    fault = DeviceError("it has hung, and gave no answer in time.", hung)
                    return self._report(fault=Failure.of(fault))
                self._guard_light()
                self._parent.beat()
            self._stop()
            self._tasks.put(None)
            worker.join(LEAVING_S)

    def _guard_light(self) -> None:
        shutters, now = self._instrument.shutters, time.perf_counter()
        # Not every standby shows in the clocks, but none lets this thread run.
        if shutters.has_slept or (now - self._ticked > LONGEST_GAP_S and shutters.light == "open"):
            self._fail(SLEPT)
        shutters.enforce_dose(0.0)
        if not self._parent.pulse.is_frozen():
            self._supervised = now
            shutters.release()
        elif now - self._supervised < LONGEST_GAP_S:
            shutters.hold()  # Nobody could abort.
        else:
            self._fail("The daemon was suspended, so the light was closed. `resume` goes on with a scan.")
        self._ticked = time.perf_counter()

    def _fail(self, why: str) -> None:
        self._instrument.shutters.fail(why)
        self._stop()

    def _read_requests(self) -> None:
        try:
            for line in self._parent.lines():
                request = _REQUESTS.validate_json(line)
                self._report()
                if isinstance(request, Task):
                    self._sequencer = Sequencer(self._instrument)
                    self._tasks.put((request, self._sequencer))
                elif self._sequencer and isinstance(request, messages.Pause):
                    self._sequencer.pause()
                elif self._sequencer and isinstance(request, messages.Resume):
                    self._sequencer.resume(request.same_subject)
                elif self._sequencer and isinstance(request, messages.Stop):
                    self._sequencer.stop(request.reason)
        finally:
            self._stop()
            self._leaving.set()

    def _stop(self) -> None:
        self._instrument.halt()
        if self._sequencer:
            self._sequencer.stop()

    def _work(self) -> None:
        self._connect()
        while True:
            closed = self._instrument.shutters.light == "closed"
            try:
                job = self._tasks.get(timeout=REFRESH_S if closed else RECONNECT_S)
            except queue.Empty:
                self._connect()
                continue
            if job is None:
                return self._instrument.disconnect()
            task, sequencer = job
            with nullcontext() if isinstance(task, messages.DryRunRequest) else staying_awake():
                self._execute(task, sequencer)

    def _connect(self) -> None:
        try:
            self._instrument.connect()
        except BandloomError as error:
            self._report(ready=True, fault=Failure.of(error))
        else:
            stuck_shutter.recheck(self._instrument)
            self._report(ready=True, devices=self._instrument.states())

    def _execute(self, task: Task, sequencer: Sequencer) -> None:
        try:
            if not isinstance(task, AcquisitionTask):
                return self._run_manual(task, sequencer)
            run = Run(task, sequencer)
        except LightCutError:
            self._instrument.rest()
            return self._report(Failure.of(BandloomError("It was aborted.")))
        except Exception as error:
            self._instrument.fail(error)
            return self._report(Failure.of(error))

        def announce(frame: Frame) -> None:
            self._publisher.publish(RAW, frame.header, [frame.pixels])
            self._report(run.progress)

        def after_pause(refusal: BandloomError | None) -> None:
            self._report(Failure.of(refusal) if refusal else "resumed")

        self._report(run.progress, devices=self._instrument.states(ask=False))
        ending = run.execute(announce, after_pause)
        self._report(run.progress)
        self._report(ending)

    def _run_manual(self, task: messages.ManualCommand, sequencer: Sequencer) -> None:
        instrument, done = self._instrument, Done()
        try:
            instrument.connect()
        except DeviceError:
            # A lamp can still be put out while another device is absent.
            if not (isinstance(task, DeviceSetting) and task.device in instrument.supplies):
                raise
        if isinstance(task, DeviceSetting):
            manual.apply(instrument, task)
        elif isinstance(task, messages.DryRunRequest):
            done = Done(dry_run=dry_run(task.plan, sequencer))
        else:
            frames = MOST_LIVE_FRAMES if task.live_s else 1
            for frame in manual.view(sequencer, task.acquisition, frames, task.live_s or 0):
                self._publisher.publish(PREVIEW, frame.header, [frame.pixels])
                if not task.live_s:
                    parts = wire.encode(frame.header.model_dump(), [frame.pixels])
                    done = Done(snap=tuple(map(bytes, parts)))
                elif frame.header.number == 0:
                    self._report(Progress(frames_total=0, frames_stored=0))
        instrument.rest()
        self._report(done, devices=instrument.states(ask=isinstance(task, DeviceSetting)))

    def _on_light(self, light: Light) -> None:
        self._report()
        if light == "unknown":  # The supervisor must know before a shutter opens.
            self._parent.flush(FLUSH_S)

    def _report(self, news: messages.News | None = None, **rig: Any) -> None:
        # Read and sent under one lock, so that an old state of the light never follows a newer one.
        with self._reporting:
            shutters = self._instrument.shutters
            stuck = found.message if (found := shutters.stuck) else None
            self._parent.send(messages.StatusMessage(light=shutters.light, stuck=stuck, news=news, **rig))


if __name__ == "__main__":
    # By default, the scan loop could wait 5 ms for the recorder to let go of the interpreter.
    sys.setswitchinterval(0.0005)
    np.median([0.0])  # Its first call imports more, which would delay the first scan.
    parent = Parent()
    AcquisitionProcess(parent).run()
    parent.flush(LEAVING_S)
    # A hung driver would block an orderly exit.
    os._exit(0)
