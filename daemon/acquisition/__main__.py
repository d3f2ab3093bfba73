"""The acquisition process. One thread uses the devices; the others can always close the light."""

import logging
import os
import queue
import signal
import sys
import threading
from typing import Any

import numpy as np

from ...client.endpoint import LocalEndpoint
from ...client.stream import PREVIEW, RAW, Publisher
from ...protocols.errors import BandloomError, DeviceError
from ...protocols.frames import Frame
from ...protocols.home import Home
from ...protocols.wire import Failure
from ..children import Parent
from ..messages import HEARTBEAT_S, ByHand, Order, Progress, Report, Setup, Task
from . import by_hand
from .instrument import Instrument
from .rehearse import rehearse
from .run import Run
from .sequencer import Sequencer
from .shutters import LightCutError

# Once the light is closed, a job has this long to store what it took.
LEAVING_S = 1.5
# How often a shutter that was lost is looked for again, and how often idle devices are read.
RECONNECT_S = 1.0
REFRESH_S = 3.0


class AcquisitionProcess:
    def __init__(self, parent: Parent) -> None:
        setup = Setup.model_validate_json(parent.setup)
        self._parent = parent
        self._home = Home.find(setup.home)
        self._publisher = Publisher(LocalEndpoint(setup.address))
        self._instrument = Instrument(setup.rig, self._home, lambda _: self._report())
        self._tasks: queue.SimpleQueue[tuple[Task | ByHand, Sequencer] | None] = queue.SimpleQueue()
        self._sequencer: Sequencer | None = None
        self._reporting = threading.Lock()
        self._leaving = threading.Event()

    def run(self) -> None:
        worker = threading.Thread(target=self._work, name="devices", daemon=True)
        worker.start()
        threading.Thread(target=self._obey, name="orders", daemon=True).start()
        signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=self._leaving.set).start())
        while not self._leaving.wait(HEARTBEAT_S) and worker.is_alive():
            if hung := self._instrument.overdue():
                self._instrument.shutters.cut()
                self._report(fault=Failure.of(DeviceError(f"{hung} has hung: it gave no answer in time.")))
                return
            self._instrument.shutters.enforce_dose(0.0)
            self._report()
        self._stop()
        self._tasks.put(None)
        worker.join(LEAVING_S)

    def _obey(self) -> None:
        try:
            for line in self._parent.lines():
                order = Order.model_validate_json(line)
                self._report()
                if order.task:
                    self._sequencer = Sequencer(self._instrument)
                    self._tasks.put((order.task, self._sequencer))
                elif self._sequencer:
                    _steer(self._sequencer, order)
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
            self._carry_out(*job)

    def _connect(self) -> None:
        try:
            self._instrument.connect()
        except BandloomError as error:
            self._report(ready=True, fault=Failure.of(error))
        else:
            self._report(ready=True, devices=self._instrument.states())

    def _carry_out(self, task: Task | ByHand, sequencer: Sequencer) -> None:
        try:
            if isinstance(task, ByHand):
                return self._by_hand(task, sequencer)
            run = Run(task, sequencer)
        except LightCutError:
            self._instrument.rest()
            return self._report(refusal=Failure.of(BandloomError("It was aborted.")))
        except Exception as error:
            self._instrument.shutters.cut()
            self._instrument.recover(error)
            if not isinstance(error, BandloomError):
                logging.getLogger(__name__).exception("A task could not start")
            return self._report(refusal=Failure.of(error))

        def announce(frame: Frame) -> None:
            self._publisher.publish(RAW, frame.header, [frame.pixels])
            self._report(progress=run.progress)

        self._report(progress=run.progress, devices=self._instrument.states(ask=False))
        ending = run.take(announce)
        self._report(progress=run.progress, ending=ending)

    def _by_hand(self, task: ByHand, sequencer: Sequencer) -> None:
        try:
            self._instrument.connect()
        except DeviceError:
            # A lamp can still be put out while another device is absent.
            if not (task.setting and task.setting.device in self._instrument.supplies):
                raise
        last = None
        rehearsal = task.rehearse and rehearse(task.rehearse, sequencer)
        if task.setting:
            by_hand.apply(self._instrument, task.setting)
        if task.view:
            for frame in by_hand.view(sequencer, task.view, task.frames, task.seconds):
                self._publisher.publish(PREVIEW, frame.header, [frame.pixels])
                if last is None:
                    self._report(progress=Progress(frames_total=0, frames_stored=0))
                last = frame
        if last:
            np.save(self._home.last_view, last.pixels)
        self._instrument.rest()
        devices = self._instrument.states(ask=task.setting is not None)
        self._report(done=True, snapped=last and last.header, rehearsal=rehearsal, devices=devices)

    def _report(self, **news: Any) -> None:
        # Read and sent under one lock, so that an old state of the light never follows a newer one.
        with self._reporting:
            self._parent.send(Report(light=self._instrument.shutters.light, **news))


def _steer(sequencer: Sequencer, order: Order) -> None:
    if order.do == "pause":
        sequencer.pause()
    elif order.do == "continue":
        sequencer.carry_on()
    else:
        sequencer.stop(order.reason)


if __name__ == "__main__":
    # By default, the scan loop could wait 5 ms for the recorder to let go of the interpreter.
    sys.setswitchinterval(0.0005)
    np.median([0.0])  # Its first call imports more, which would delay the first scan.
    AcquisitionProcess(Parent()).run()
    # A hung driver would block an orderly exit.
    os._exit(0)
