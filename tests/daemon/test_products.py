"""A user's stage gives products, which are published, fetched, stored, exported and replaced."""

import json
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
import tifffile

import bandloom
from bandloom.cli.data.convert import convert
from bandloom.daemon.supervisor.service import Serving
from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.commands import PlanChoice
from bandloom.protocols.errors import DamagedError, InputError
from bandloom.protocols.products import Product, ProductHeader
from bandloom.protocols.scan import FramePlace
from bandloom.simulators.bench import BenchConfig
from bandloom.store.scan import StoredScan, results
from bandloom.store.scan.copy import copy_scan
from bandloom.store.summary import summarise

BANDS = "500:600:50"
STAGE = """
import numpy as np
from bandloom.pipeline.stage import Stage
from bandloom.protocols.base import UserConfig
from bandloom.protocols.products import Product, ProductHeader

class Total(Stage):
    topic = "total"

    class Options(UserConfig):
        gain: float = 1.0

    def start(self, image, references):
        self.total, self.shape = 0, (*image.shape, 2)

    def push(self, frame):
        self.total = self.total + self.options.gain * frame.pixels
        yield Product(ProductHeader(name="draft", provisional=True), self.total)
        if frame.header.index != 1:
            axes, index = ("c", "y", "x", "xy"), frame.header.index
            header = ProductHeader(name="field", axes=axes, shape=self.shape, index=index, unit="px")
            yield Product(header, np.stack([frame.pixels, -frame.pixels], -1))
        yield frame

    def finish(self):
        yield Product(ProductHeader(name="total", reduction=2), self.total[::2, ::2])
"""


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("products")
    (folder / "totalling.py").write_text(STAGE)
    name = f"{folder / 'totalling.py'}:Total"
    with SimulatedRig(
        BenchConfig(shape=(64, 96), time_scale=0, moving=False),
        folder / "home",
        [PlanChoice(bands=BANDS)],
        lambda rig: rig.replace(stage_options={name: {"gain": 2}}),
        Serving(http=True),
        stages=[name],
    ) as rig:
        rig.stage = name
        yield rig


def test_products_are_fetched_stored_copied_and_exported(rig, tmp_path):
    client = rig.client
    with client.subscribe("product") as stream:
        job = client.scan(bands=BANDS)
        assert stream.receive(30).body["scan_id"] == job.id
    assert {each.name for each in client.products(job)} == {"draft", "field", "total"}
    total, field = client.product(job, "total"), client.product(job, "field").values
    np.testing.assert_array_equal(total.values, client.product(job, "draft").values[::2, ::2])
    assert field.shape == (3, 64, 96, 2) and np.isnan(field[1]).all() and np.nanmean(field[2, ..., 1]) < 0
    np.testing.assert_array_equal(client.product(job, "field", index=2).values, field[2])
    with urlopen(f"{client.status().http}/product?scan={job.id}&name=total&array=0") as answer:
        assert answer.read() == total.values.tobytes()

    copy = tmp_path / "copy.zarr"
    copy_scan(StoredScan(job.path), copy)
    cube = StoredScan(copy).cube()
    assert [each["name"] for each in summarise(cube)["products"]] == ["field", "total"]
    assert total.header.pixel_size_um == tuple(2 * each for each in cube.image.pixel_size_um)
    convert(cube=copy, out=tmp_path / "total.tif", product="total")
    with tifffile.TiffFile(tmp_path / "total.tif") as tiff:
        np.testing.assert_array_equal(tiff.asarray(), total.values)
        assert 1e4 / tiff.pages[0].resolution[0] == pytest.approx(total.header.pixel_size_um[1])
    convert(cube=copy, out=tmp_path / "total.zarr", product="total")
    (image,) = json.loads((tmp_path / "total.zarr/zarr.json").read_text())["attributes"]["ome"]["multiscales"]
    assert image["datasets"][0]["coordinateTransformations"][0]["scale"] == [1, *total.header.pixel_size_um]
    np.testing.assert_array_equal(bandloom.open(copy).product("total").values, total.values)
    next(copy.glob("_results/products/*/total/0/c/0/0/0")).unlink()
    with pytest.raises(DamagedError):
        results.load_product(copy, "total")


def test_a_retake_replaces_the_products(rig):
    job = rig.client.scan(bands=BANDS)
    before = rig.client.product(job, "total")
    place = FramePlace(acquisition=before.header.acquisition, index=2)
    assert rig.client.wait(rig.client.retake(job, [place], same_subject=True)).frames_written == 4
    after = results.load_product(Path(job.path), "total").values
    assert not np.array_equal(after, before.values, equal_nan=True)
    np.testing.assert_array_equal(after, rig.client.product(job, "total").values)


def test_a_plans_options_overrule_the_rigs_and_are_recorded(rig):
    plan = rig.rig.plan.replace(stage_options={rig.stage: {"gain": -2}})
    jobs = rig.client.scan(bands=BANDS), rig.client.scan(plan, bands=BANDS)
    first, second = (np.nanmean(rig.client.product(job, "total").values) for job in jobs)
    assert second == pytest.approx(-first, rel=0.02)
    assert StoredScan(jobs[1].path).description.plan.stage_options == plan.stage_options


def test_bad_options_are_refused_before_the_scan_and_import_nothing(rig):
    scans = rig.client.scans()
    for options, message in [
        ({rig.stage: {"gian": 2}}, "did you mean 'gain'"),
        ({rig.stage: {"gain": "high"}}, "gain: Input should be a valid number"),
        ({"colorsys_absent:Stage": {}}, "the rig runs"),
        ({"ratio": {}}, "the rig runs"),
    ]:
        with pytest.raises(InputError, match=message):
            rig.client.scan(rig.rig.plan.replace(stage_options=options), bands=BANDS)
    assert rig.client.scans() == scans


def test_a_product_that_does_not_fit_its_axes_is_refused():
    with pytest.raises(InputError, match="name each axis"):
        Product(ProductHeader(name="a"), np.zeros((2, 3, 4)))
