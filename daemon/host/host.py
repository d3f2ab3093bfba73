"""Runs each scan's frames through the stages, and hands their outputs to the daemon."""

import logging
from collections.abc import Iterator
from functools import partial

from ...client import Client
from ...client.stream import EVENT, QUIET_S, Publisher
from ...pipeline.processor import Processor
from ...pipeline.registry import DEFAULT_STAGES
from ...pipeline.stage import Output
from ...protocols.commands import FinishWork, GetModel, GetWork, PutFinding, PutMap, ScanContents
from ...protocols.cube import KeptReferences
from ...protocols.errors import BandloomError, NoDaemonError
from ...protocols.frames import ClassMap, Frame
from ...protocols.wire import Failure
from ...store.model import model_from_bytes


class StageHost:
    def __init__(self, name: str, client: Client) -> None:
        self._name = name
        self._client = client
        self._publisher = Publisher(client.connection.endpoint)
        self._model_file = b""
        self._processor = Processor(None, DEFAULT_STAGES)

    def serve(self) -> None:
        with self._client.subscribe(EVENT) as events:
            while True:
                job = self._client.call(GetWork(host=self._name)).job
                if job is None:
                    events.receive(QUIET_S)
                    continue
                failure = None
                try:
                    for topic, output in self._outputs(job.id):
                        self._hand_in(job.id, topic, output)
                except NoDaemonError:
                    raise
                except Exception as error:
                    if not isinstance(error, BandloomError):
                        logging.getLogger(__name__).exception("A stage failed on scan %s", job.id)
                    failure = Failure.of(error)
                self._client.call(FinishWork(host=self._name, scan=job.id, failure=failure))

    def _outputs(self, scan: str) -> Iterator[tuple[str, Output]]:
        contents = self._client.describe(scan)
        self._load_model(contents)

        def references(name: str) -> KeptReferences:
            fetch = partial(self._client.reference_frame, scan, name)
            return KeptReferences(contents.description.image(name), contents.references[name], fetch)

        def stopped_short() -> bool:
            return self._client.job(scan).state in ("aborted", "failed")

        return self._processor.run(contents.description, self._client.frames(scan), references, stopped_short)

    def _load_model(self, contents: ScanContents) -> None:
        if contents.description.classified:
            _, (file,) = self._client.connection.exchange(GetModel(scan=contents.description.id))
            if file.tobytes() != self._model_file:
                self._processor = Processor(model_from_bytes(file.tobytes()), DEFAULT_STAGES)
                self._model_file = file.tobytes()

    def _hand_in(self, scan: str, topic: str, output: Output) -> None:
        if isinstance(output, Frame):
            self._publisher.publish(topic, output.header, [output.pixels])
        elif isinstance(output, ClassMap):
            command = PutMap(header=output.header.model_copy(update={"scan_id": scan}))
            self._client.connection.exchange(command, [output.labels, output.probabilities])
        else:
            self._client.call(PutFinding(finding=output.model_copy(update={"scan_id": scan})))
