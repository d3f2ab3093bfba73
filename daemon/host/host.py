"""Runs each scan's frames through the stages, and hands their outputs to the daemon."""

import logging
from collections.abc import Iterable
from itertools import groupby, islice

from ...client import Client
from ...client.stream import EVENT, QUIET_S, Publisher
from ...pipeline import quality
from ...pipeline.chains import default_chain
from ...pipeline.stage import Chain, Output, Stage
from ...protocols.commands import FinishWork, GetModel, GetWork, PutFinding, PutMap, ScanContents
from ...protocols.errors import BandloomError, NoDaemonError
from ...protocols.frames import ClassMap, Finding, Frame
from ...protocols.image import ImageDescription
from ...protocols.wire import Failure
from ...store.model import model_from_bytes
from .references import FetchedReferences


class StageHost:
    def __init__(self, name: str, client: Client) -> None:
        self._name = name
        self._client = client
        self._publisher = Publisher(client.connection.endpoint)
        self._prepared: tuple[bytes, list[Stage]] | None = None

    def serve(self) -> None:
        with self._client.subscribe(EVENT) as events:
            while True:
                job = self._client.call(GetWork(host=self._name)).job
                if job is None:
                    events.receive(QUIET_S)
                    continue
                failure = None
                try:
                    self._process(job.id)
                except NoDaemonError:
                    raise
                except Exception as error:
                    if not isinstance(error, BandloomError):
                        logging.getLogger(__name__).exception("A stage failed on scan %s", job.id)
                    failure = Failure.of(error)
                self._client.call(FinishWork(host=self._name, scan=job.id, failure=failure))

    def _process(self, scan: str) -> None:
        contents = self._client.describe(scan)
        description = contents.description
        stages = {image.name: self._stages(contents, image) for image in description.images}
        findings: list[Finding] = []
        for name, frames in groupby(self._client.frames(scan), lambda frame: frame.header.acquisition):
            image = description.image(name)
            references = FetchedReferences(self._client, scan, image, contents.references[name])
            chain = Chain(stages[name], image, references)
            # Counting spares the final map the wait for word that the image has ended.
            for frame in islice(frames, image.frame_count):
                self._hand_in(scan, chain.push(frame), findings)
            self._hand_in(scan, chain.finish(), findings)
        job = self._client.job(scan)
        missing = 0 if job.state not in ("aborted", "failed") else job.frames_total - job.frames_stored
        verdict = quality.judge_scan(description, findings, missing).model_dump(mode="json")
        finding = Finding(scan_id=scan, acquisition=description.image().name, name="quality", value=verdict)
        self._client.call(PutFinding(finding=finding))

    def _stages(self, contents: ScanContents, image: ImageDescription) -> list[Stage]:
        if image.name != contents.description.classified:
            return _assessed(default_chain(None))
        _, (file,) = self._client.connection.exchange(GetModel(scan=contents.description.id))
        # Preparing a model takes time, and the next scan mostly uses the same one.
        if self._prepared is None or self._prepared[0] != file.tobytes():
            self._prepared = file.tobytes(), _assessed(default_chain(model_from_bytes(file.tobytes())))
        return self._prepared[1]

    def _hand_in(self, scan: str, outputs: Iterable[tuple[str, Output]], findings: list[Finding]) -> None:
        for topic, output in outputs:
            if isinstance(output, Frame):
                self._publisher.publish(topic, output.header, [output.pixels])
            elif isinstance(output, ClassMap):
                command = PutMap(header=output.header.model_copy(update={"scan_id": scan}))
                self._client.connection.exchange(command, [output.labels, output.probabilities])
            else:
                findings.append(output)
                self._client.call(PutFinding(finding=output.model_copy(update={"scan_id": scan})))


def _assessed(stages: list[Stage]) -> list[Stage]:
    return [*stages[:2], quality.Assess(), *stages[2:]]
