"""Commands for the models in the daemon's data folder."""

from ....protocols.commands import GetModels, LoadModel, ModelEntry, Models
from ....protocols.errors import BandloomError, InputError
from ....store.files import new_path
from ....store.model import load_model, model_from_bytes
from ..server import Call
from .table import Services, handler


@handler
def load(services: Services, command: LoadModel, call: Call) -> ModelEntry:
    if len(call.arrays) != 1:
        raise InputError("A model comes as one array: the bytes of its file.")
    content = call.arrays[0].tobytes()
    header = model_from_bytes(content).header
    path = services.home.models / command.name
    path.parent.mkdir(parents=True, exist_ok=True)
    if not (path.is_file() and path.read_bytes() == content):
        with new_path(path) as draft:
            draft.write_bytes(content)
    return ModelEntry(name=command.name, header=header.model_dump(mode="json"))


@handler
def models(services: Services, command: GetModels, call: Call) -> Models:
    entries = []
    for path in sorted(services.home.models.glob("[!.]*")):
        try:
            entries.append(ModelEntry(name=path.name, header=load_model(path).header.model_dump(mode="json")))
        except BandloomError as error:
            entries.append(ModelEntry(name=path.name, problem=str(error)))
    return Models(models=tuple(entries))
