"""Region models on plain RGB images."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import bandloom as bl
from bandloom.analysis.regions.scans import judge_regions, scan_of
from bandloom.protocols.scan import Region
from bandloom.store.tables.study import Entry
from tests.analysis.regions.subjects import annotate

LESION = Region(name="lesion", outline=((4, 4), (24, 4), (24, 24), (4, 24)))
NORMAL = Region(name="reference", normal=True, outline=((34, 4), (54, 4), (54, 24), (34, 24)))


def photograph(seed, inflamed):
    rng = np.random.default_rng(seed)
    pixels = rng.normal([170, 120, 110], 4, (40, 60, 3)) * rng.uniform(0.8, 1.2, 3)
    pixels[2:27, 2:27, 1] *= rng.normal(0.6 if inflamed else 0.95, 0.02)
    return pixels.astype(np.uint8)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photographs")
    entries, outlines = [], annotate(folder / "outlines.geojson", LESION, NORMAL)
    for n in range(12):
        Image.fromarray(photograph(n, n % 2)).save(folder / f"{n}.png")
        entries.append(Entry(str(n), folder / f"{n}.png", outlines, diagnosis=("benign", "inflamed")[n % 2]))
    return bl.train_study(bl.Study(entries), "roi-lda", jobs=1)


def verdict(model, path):
    return judge_regions(scan_of(bl.open(path)), model, [LESION, NORMAL])[0]


def test_a_new_photograph_is_judged_whatever_its_format(model, tmp_path):
    for inflamed, name in enumerate(["benign", "inflamed"]):
        pixels = photograph(20 + inflamed, inflamed)
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels * np.uint16(257), photometric="rgb")
        png, tiff = (verdict(model, tmp_path / f"{name}.{ending}") for ending in ("png", "tif"))
        assert png.class_name == name and tiff.probabilities == pytest.approx(png.probabilities, abs=1e-3)


def test_a_clipped_lesion_gets_no_verdict(model, tmp_path):
    pixels = photograph(20, True)
    pixels[:20, :27] = 255
    Image.fromarray(pixels).save(tmp_path / "glare.png")
    assert "clipped" in verdict(model, tmp_path / "glare.png").reason


def test_a_jpeg_is_judged_unless_it_is_turned_or_cut_short(model, tmp_path):
    picture, turned = Image.fromarray(photograph(21, True)), Image.Exif()
    turned[0x0112] = 6
    picture.save(tmp_path / "plain.jpg", quality=100, subsampling=0)
    picture.save(tmp_path / "turned.jpg", exif=turned)
    (tmp_path / "short.jpg").write_bytes((tmp_path / "plain.jpg").read_bytes()[:-1500])
    assert verdict(model, tmp_path / "plain.jpg").class_name == "inflamed"
    for name, message in {"turned.jpg": "marked as turned", "short.jpg": "cannot be read"}.items():
        with pytest.raises(bl.InputError, match=message):
            bl.open(tmp_path / name)
