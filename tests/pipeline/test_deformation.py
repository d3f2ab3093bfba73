import cv2
import numpy as np
import pytest
import skimage.data

from bandloom.analysis.registration import register
from bandloom.pipeline.compute.buffers import FramePool
from bandloom.pipeline.quality import Assess
from bandloom.pipeline.register import Register, apply_registration, source_rows
from bandloom.pipeline.registration.field import Field, Placement
from bandloom.pipeline.stage import Chain
from bandloom.protocols.data.quality import ImageQuality
from bandloom.protocols.errors import InputError
from bandloom.protocols.frames import Frame
from bandloom.protocols.products import Product
from bandloom.store.cubes import open_cube
from tests.support.deforming_cubes import deforming_phantom, deforming_picture, field_errors_px
from tests.support.moving_cubes import as_frames, describe, picture_cube, registered, set_in_motion

SHAPE = (260, 348)


@pytest.fixture(scope="module")
def breathing():
    return deforming_phantom(21, SHAPE, 5)


@pytest.fixture(scope="module")
def still():
    return deforming_phantom(21, SHAPE, 0, moving=False).bands


def outputs(bands, **options):
    stage = Register()
    stage.options = Register.Options(**options)
    chain = Chain([stage, Assess()], describe(bands, "reflectance"), None)
    given = [*(each for frame in as_frames(bands) for each in chain.push(frame)), *chain.finish()]
    frames = [each for topic, each in given if topic == Assess.topic and isinstance(each, Frame)]
    products = {each.header.name: each for _, each in given if isinstance(each, Product)}
    return frames, products, ImageQuality.among(each for _, each in given)["cube"]


def errors_of(fields, cube):
    return np.array([field_errors_px(each, cube.field(band))[::4, ::4] for band, each in enumerate(fields)])


def test_breathing_skin_returns_to_its_place(breathing, still):
    def difference(frames):
        pairs = zip(frames, still, strict=True)
        return max(np.nanmedian(np.abs(frame.pixels / band - 1)) for frame, band in pairs)

    frames, products, quality = outputs(breathing.bands)
    assert all(frame.header.usable for frame in frames) and quality.verdict == "good"
    assert 1 < max(frame.header.deformation_px or 0 for frame in frames) < 8
    assert products["deformation"].values.nbytes < 25_000
    assert products["misalignment"].values.max() < 1
    affine, products, _ = outputs(breathing.bands, deformation=False)
    assert not products and difference(frames) < 0.7 * difference(affine)


def test_fields_are_true_through_jerks_inverting_contrast_and_a_blank(tmp_path):
    cube = deforming_picture(skimage.data.immunohistochemistry(), SHAPE, 6, seed=4)
    cube.bands[30] = np.random.default_rng(0).normal(0, 0.001, SHAPE).astype(np.float32)
    result = register(np.array(cube.bands), fields=tmp_path / "fields.npy")
    assert result.unusable_bands == [30] and result.deformation_px > 2
    errors = np.delete(errors_of(np.load(tmp_path / "fields.npy"), cube), 30, axis=0)
    assert np.nanmean(errors) < 0.25 and np.nanpercentile(errors, 99) < 1


def test_fields_start_from_any_reference_band(breathing, tmp_path):
    register(np.array(breathing.bands[:16]), reference=14, fields=tmp_path / "fields.npy")
    fields, places = np.load(tmp_path / "fields.npy"), np.dstack(np.indices(SHAPE, np.float32)[::-1])
    assert not fields[14].any()
    there = breathing.field(14)
    for band in 0, 9:
        onward = cv2.remap(fields[band], places + there, None, cv2.INTER_LINEAR)
        assert field_errors_px(there + onward, breathing.field(band))[20:-20, 20:-20].mean() < 0.3


def test_fields_replace_nothing(tmp_path):
    np.save(tmp_path / "cube.npy", np.ones((60, 60, 3), np.float32))
    for name, overwrite, why in (
        ("cube.npy", False, "exists"),
        ("cube.npy", True, "being read"),
        ("f.tif", 0, "npy"),
    ):
        with pytest.raises(InputError, match=why):
            register(
                open_cube(tmp_path / "cube.npy", axes="yxb"), fields=tmp_path / name, overwrite=overwrite
            )


@pytest.mark.parametrize("name", ["astronaut", "retina"])
def test_a_rigid_subject_gets_no_field(name):
    frames = set_in_motion(picture_cube(getattr(skimage.data, name)(), SHAPE, 24), seed=1)[0]
    assert all(frame.header.deformation_px is None for frame in registered(frames))


@pytest.mark.parametrize(("px", "over_bands"), [(10, 1), (3, 1), (6, 20)])
def test_tissue_that_cannot_be_followed_has_no_values_and_the_verdict_says_why(still, px, over_bands):
    y, x = np.indices(SHAPE, np.float32)
    fold = px * np.sin(2 * np.pi * y / 45) * np.exp(-(((x - 100) / 70) ** 4) - ((y - 130) / 70) ** 4)
    shares = np.clip((np.arange(len(still), dtype=np.float32) - 7) / over_bands, 0, 1)
    bands = [
        cv2.remap(each, x + n * fold, y, cv2.INTER_LINEAR) for n, each in zip(shares, still, strict=True)
    ]
    frames, products, quality = outputs(bands)
    assert quality.verdict == "poor" and any("changed shape" in each for each in quality.problems)
    for frame in frames[30], frames[-1]:
        assert np.isnan(frame.pixels[np.abs(fold) > 2]).mean() > 0.4
        assert np.isnan(frame.pixels[:, 220:-2]).mean() < 0.05
    assert np.median(products["misalignment"].values[13:19, 9:16]) > 1


@pytest.mark.parametrize("shape", [(97, 131), (601, 603)])
def test_some_rows_are_moved_as_the_whole_band_is(shape):
    random = np.random.default_rng(0)
    band = random.random(shape, np.float32)
    values = random.normal(0, 4, (3, -(-shape[0] // 16), -(-shape[1] // 16))).astype(np.float32)
    placement = Placement(((1, 0.01, 2.5), (-0.01, 1, -3)), Field(values, 16, 4.0))
    image, (frame,) = describe([band]), as_frames([band])
    whole = apply_registration(frame, placement, image, FramePool(shape)).pixels
    assert 0.02 < np.isnan(whole).mean() < 0.3
    for rows in slice(0, 1), slice(50, 53), slice(shape[0] - 2, shape[0]):
        strip = source_rows([placement], image, rows)
        part = Frame(frame.header, band[strip])
        moved = apply_registration(part, placement, image, FramePool(part.pixels.shape), strip.start).pixels
        np.testing.assert_allclose(moved[rows.start - strip.start :][: len(whole[rows])], whole[rows], 1e-5)
