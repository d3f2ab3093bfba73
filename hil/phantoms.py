"""The subjects of a running simulated bench, and the truth about them."""

from contextlib import closing
from pathlib import Path

from ..client import Client
from ..client.endpoint import LocalEndpoint
from ..protocols.errors import InputError
from ..simulators.link import Link
from ..simulators.sample_changer import DRIVER
from ..store.files import check_free
from ..store.formats.maps import write_label_image
from ..store.labels import Labels
from ..store.labels.outlines import write_outlines

IMAGES, OUTLINES = (".tif", ".tiff"), (".geojson", ".zip")


def present_phantom(client: Client, subject: int) -> None:
    """Puts another phantom under the lens. Refused on a real rig, and during a scan."""
    _bench_port(client)
    client.set_device("holder", "subject", subject)


def check_truth_path(path: Path) -> None:
    if path.suffix.lower() not in (*IMAGES, *OUTLINES):
        raise InputError(f"True labels are a .tif, and true regions a .geojson or .zip, not {path.name}.")
    check_free(path)


def save_truth(client: Client, path: Path) -> None:
    """Of the phantom under the lens: every pixel's class, or outlines of its lesion and a normal region."""
    check_truth_path(path)
    port, is_image = _bench_port(client), path.suffix.lower() in IMAGES
    if not isinstance(client.connection.endpoint, LocalEndpoint):
        raise InputError("A simulated bench tells the truth only on its own machine: unset BANDLOOM_ADDRESS.")
    with closing(Link("bench", port)) as bench:
        values = bench.call("truth", camera=None)[0] if is_image else bench.call("regions")
        names = dict(enumerate(bench.call("class_names" if is_image else "region_names"), 1))
    if not values.any():
        raise InputError("The bench replays a scene, which has no true labels.")
    if is_image:
        write_label_image(values, {"classes": list(names), "class_names": list(names.values())}, path)
    else:
        write_outlines(Labels(values, names), path)


def _bench_port(client: Client) -> int:
    rig = client.rig()
    port = rig.holder.options.get("port") if rig.holder and rig.holder.driver == DRIVER else None
    if not isinstance(port, int):
        raise InputError(f"Rig '{rig.name}' is not a simulated bench, so it has no phantoms: see `sim=`.")
    return port
