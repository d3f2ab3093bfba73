import csv

import cv2
import numpy as np
import pytest
import tifffile

import bandloom as bl
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import make_phantom
from bandloom.store.formats.export import write_cube
from tests.rigs import bandloom
from tests.toy_cubes import ArrayCube


def test_two_animals_in_one_field_by_subject_and_day(tmp_path):
    cube = ArrayCube(np.full((2, 40, 80), 0.25, "f4"), (500, 600))
    write_cube(tmp_path / "a.hdr", cube.image.replace(pixel_size_um=(100, 100)), cube.frames())
    lines = ["subject,date,scan,labels,box,Treatment"]
    for day, side in (17, 20), (3, 10):
        labels = np.zeros((40, 80), "u1")
        labels[5 : 5 + side, 5 : 5 + side] = 2
        labels[5:15, 50:60] = 2 * (day == 3)
        tifffile.imwrite(tmp_path / f"{day}.tif", labels)
        lines += [f"m{n},2026-03-{day:02},a.hdr,{day}.tif,{40 * n} 0 40 40,{'=drug' * n}" for n in (0, 1)]
    (tmp_path / "study.csv").write_text("\n".join(lines))
    rows = bandloom("measure", "study.csv", "--out", "out", "--index", "r=2*R500", cwd=tmp_path)["rows"]
    assert [(row["subject"], row["day"]) for row in rows] == [("m0", 0), ("m0", 14), ("m1", 0), ("m1", 14)]
    assert [row["area_mm2"] for row in rows] == pytest.approx([1, 4, 1, 0])
    assert [row["mean_r"] for row in rows] == [0.5, 0.5, 0.5, None]
    assert (
        list(csv.DictReader((tmp_path / "out/measurements.csv").read_text().splitlines()))[2]["Treatment"]
        == "'=drug"
    )
    assert {"area_mm2.png", "mean_r.png"} <= {path.name for path in (tmp_path / "out").iterdir()}


def test_a_later_scan_is_laid_on_an_earlier_one_but_not_on_a_strangers():
    def scan(subject, seed):
        return np.asarray(bl.Cube(SimulatedCube(make_phantom(subject, (130, 174)), [550, 600], seed, False)))

    earlier, pose = scan(3, 0), cv2.getRotationMatrix2D((80, 70), 5, 1) + np.array([[0, 0, 6], [0, 0, -4]])
    later = np.stack([cv2.warpAffine(band, pose, (174, 130), borderValue=np.nan) for band in scan(3, 1)])
    found = bl.align(0.8 * later, earlier)
    corners = np.array([[0, 173, 0, 173], [0, 0, 129, 129], [1, 1, 1, 1]])
    assert np.abs((found.transform - pose) @ corners).max() < 1
    assert np.nanmedian(np.abs(np.asarray(found.cube) / earlier - 0.8)) < 0.03
    with pytest.raises(bl.InputError, match="cannot be aligned"):
        bl.align(scan(4, 0), earlier)
