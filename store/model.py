"""A model on disk: a ZIP archive of `header.json` one `.npy` file an array, and any ONNX graph."""

import io
import json
import math
import zipfile
import zlib
from pathlib import Path

import numpy as np

from ..protocols.errors import InputError
from ..protocols.models.graphs import GRAPH
from ..protocols.models.model import FORMAT_VERSION, HEADER_KINDS, Model, ModelHeader
from .files import new_path

# Packed or unpacked. A model of 1,000 bands takes a few megabytes at most.
MAX_MODEL_BYTES = 64 * 2**20
HEADER = "header.json"


def model_to_bytes(model: Model) -> bytes:
    model.check_arrays()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # Entries carry no date, so that the same model is the same bytes.
        archive.writestr(zipfile.ZipInfo(HEADER), model.header.model_dump_json(indent=1))
        for name, array in model.arrays.items():
            if name.endswith(GRAPH):
                archive.writestr(zipfile.ZipInfo(name), array.tobytes())
                continue
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as entry:
                np.lib.format.write_array(entry, np.ascontiguousarray(array), (1, 0), allow_pickle=False)
    return buffer.getvalue()


def save_model(model: Model, path: Path | str) -> None:
    with new_path(Path(path)) as draft:
        draft.write_bytes(model_to_bytes(model))


def load_model(path: Path | str) -> Model:
    """Reads the model at `path`. The file holds only arrays, JSON and ONNX graphs, so no code is run."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_MODEL_BYTES + 1)
    except OSError as error:
        raise InputError(f"The model {path} cannot be read: {error.strerror}.") from None
    return model_from_bytes(data, str(path))


def model_from_bytes(data: bytes, source: str = "The model") -> Model:
    """Reads a model from the bytes of its file. `source` names the data in an error."""
    too_large = InputError(f"{source} is larger than the {MAX_MODEL_BYTES >> 20} MB that a model may be.")
    if len(data) > MAX_MODEL_BYTES:
        raise too_large
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_MODEL_BYTES:
                raise too_large
            if HEADER not in archive.namelist():
                raise ValueError(f"it has no {HEADER}")
            header = _parse_header(_read(archive, HEADER), source)
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            arrays = {name[:-4]: _parse_array(_read(archive, name)) for name in names}
            graphs = [name for name in archive.namelist() if name.endswith(GRAPH)]
            model = Model(header, arrays | {n: np.frombuffer(_read(archive, n), np.uint8) for n in graphs})
        model.check_arrays()
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, OSError) as error:
        raise InputError(
            f"{source} is damaged, or is not a Bandloom model ({error}). Copy it again, or train a new one."
        ) from None
    return model


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as entry:
        return entry.read(MAX_MODEL_BYTES)


def _parse_header(data: bytes, source: str) -> ModelHeader:
    fields = json.loads(data)
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {version}, and this Bandloom reads up to {FORMAT_VERSION}: "
            "upgrade Bandloom."
        )
    kind = fields.get("kind") if isinstance(fields, dict) else None
    if not isinstance(kind, str) or kind not in HEADER_KINDS:
        raise ValueError(f"its kind is none of {', '.join(HEADER_KINDS)}")
    return HEADER_KINDS[kind].parse(fields, f"{source} has a damaged header")


def _parse_array(data: bytes) -> np.ndarray:
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    # Checked first, since numpy would allocate whatever the header claims.
    if dtype != "<f4" or fortran_order or 4 * math.prod(shape) != len(data) - stream.tell():
        raise ValueError("an array is not plain float32 of its stated size")
    return np.frombuffer(stream.read(), "<f4").reshape(shape).astype(np.float32)
