"""Files of other instruments and programs, written by their own libraries where there are any."""

import itertools
import json
import logging
import struct
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
import xarray
import zarr
from PIL import Image

import bandloom as bl
from bandloom.protocols.errors import InputError
from bandloom.store.cubes import open_cube
from bandloom.store.formats import cube as foreign
from bandloom.store.formats.wavelengths import from_names
from bandloom.store.summary import summarise
from tests.shared_data import shared
from tests.support.instrument_files import write_lif, write_mmstack, write_nd2, write_ndtiff

SERIES = np.random.default_rng(0).integers(100, 4000, (2, 5, 6, 7), np.uint16)
CUBE, YXB = SERIES[1], SERIES[1].transpose(1, 2, 0)
NM = (500.0, 520.0, 540.0, 560.0, 580.0)
NAMES = [f"{nm:g}nm" for nm in NM]
PREVIEW = np.full((6, 7, 3), 9, np.uint8)


def pixels(cube):
    return np.stack([frame.pixels for frame in cube.frames()])


def czi(path, series=SERIES[1:], **options):
    from pylibCZIrw import czi

    with czi.create_czi(str(path), **options) as file:
        for t, band in np.ndindex(series.shape[:2]):
            file.write(series[t, band][..., None], plane={"T": t, "C": band})
        file.write_metadata(channel_names=dict(enumerate(NAMES)), scale_x=2e-6, scale_y=2e-6)


def czi_tiles(path, corners):
    from pylibCZIrw import czi

    with czi.create_czi(str(path)) as file:
        for band, (left, right) in itertools.product(range(5), corners):
            file.write(CUBE[band, :, left:right, None].copy(), location=(left - 3, 9), plane={"C": band})
        file.write_metadata(channel_names=dict(enumerate(NAMES)))


def hdf5(path, values=YXB, labels="", **options):
    with h5py.File(path, "w") as file:
        data = file.create_dataset("scan/cube", data=values, **options)
        file["scan/wavelengths"], file["other/wavelengths"] = NM, np.add(NM, 1)
        file["scan/wavelength_fwhm"] = np.full(5, 200.0) + np.arange(5)
        for axis, label in zip(data.dims, labels.split(), strict=False):
            axis.label = label


def netcdf(path, values=CUBE, dims=("wavelength", "y", "x"), **encoding):
    nm = ("wavelength", np.divide(NM, 1000), {"units": "um"})
    data = xarray.DataArray(values.astype("f8" if encoding else "i2"), dims=dims, coords={"wavelength": nm})
    data.to_dataset(name="cube").to_netcdf(path, engine="scipy", encoding={"cube": encoding})


def matlab_73_struct(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["scan/data"], file["scan/info/wavelength"] = YXB.T, np.array([NM])


def tivita(path):
    path.write_bytes(struct.pack(">3i", 7, 6, 5) + CUBE[:, ::-1].T.astype(">f4").tobytes())


def pages(path, planes=CUBE, before=(), after=(), each=lambda band: {}, **options):
    with tifffile.TiffWriter(path) as tiff:
        for image, own in [*before, *((plane, each(band)) for band, plane in enumerate(planes)), *after]:
            tiff.write(image, **options | own)


def qptiff(path):
    def page(kind, name):
        xml = f"<PerkinElmer-QPI-ImageDescription><ImageType>{kind}</ImageType><Name>{name}</Name>"
        return {"description": f'<?xml version="1.0"?>{xml}</PerkinElmer-QPI-ImageDescription>'}

    after = [(PREVIEW[::2, ::2], page("Thumbnail", ""))]
    options = {"software": "PerkinElmer-QPI", "metadata": None}
    pages(path, after=after, each=lambda band: page("FullResolution", NAMES[band]), **options)


def ome(path, values=CUBE, axes="CYX", channels=None, edit=lambda xml: xml, **options):
    metadata = {"axes": axes, "Channel": {"Name": NAMES} if channels is None else channels}
    tifffile.imwrite(path, values, ome=True, metadata=metadata, **options)
    tifffile.tiffcomment(path, edit(tifffile.tiffcomment(path)).encode())


def modulo(path, along, size, body, values=CUBE):
    def edit(xml):
        annotation = (
            '<StructuredAnnotations><XMLAnnotation ID="Annotation:0" Namespace="openmicroscopy.org/omero/'
            f'dimension/modulo"><Value><Modulo><ModuloAlong{along} Type="lambda" {body}</ModuloAlong{along}>'
            "</Modulo></Value></XMLAnnotation></StructuredAnnotations>"
        )
        return xml.replace("</Image>", f'<AnnotationRef ID="Annotation:0"/></Image>{annotation}')

    ome(path, values.reshape(size, 6, 7), f"{along}YX", {}, edit)


def folder(path, name, planes=CUBE):
    path.mkdir()
    for place in np.ndindex(planes.shape[:-2]):
        Image.fromarray(planes[place]).save(path / name(*place))


def ome_zarr(path, values, axes, written=np.s_[:]):
    group = zarr.open_group(path, mode="w")
    group.create_array("0", shape=values.shape, dtype="u2", chunks=(1,) * (values.ndim - 2) + (6, 7))
    group["0"][written] = values[written]
    multiscale = {"axes": [{"name": axis} for axis in axes], "datasets": [{"path": "0"}]}
    group.attrs["ome"] = {"multiscales": [multiscale], "omero": {"channels": [{"label": n} for n in NAMES]}}


def ome_images(path, images):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(PREVIEW)
        for values, metadata in images:
            tiff.write(values, metadata=metadata)


def ome_zarr_positions(path):
    zarr.open_group(path, mode="w")
    for name, values in zip(("9", "10"), SERIES, strict=True):
        ome_zarr(path / name, values, "cyx")


TAG = {"extratags": [(65000, "f", 5, NM, False)]}
STEPS = 'Start="500" End="580" Step="20" Unit="nm">'
ONE_CUBE = {
    "a.czi": czi,
    "zstd0.czi": lambda path: czi(path, compression_options="zstd0:"),
    "zstd1.czi": lambda path: czi(path, compression_options="zstd1:PreProcess=HiLoByteUnpack"),
    "pieces.czi": lambda path: czi_tiles(path, [(0, 4), (4, 7)]),
    "a.lif": lambda path: write_lif(path, SERIES[1:], NM),
    "a.nd2": lambda path: write_nd2(path, SERIES[1:], NM),
    "a.h5": hdf5,
    "chunks.h5": lambda path: hdf5(path, chunks=(2, 7, 5), compression="gzip"),
    "named.h5": lambda path: hdf5(path, CUBE.T, "x y band"),
    "single.h5": lambda path: hdf5(path, YXB[None]),
    "a.nc": netcdf,
    "xy.nc": lambda path: netcdf(path, CUBE.T, ("x", "y", "wavelength")),
    "a.npz": lambda path: np.savez(path, cube=YXB, wavelengths=NM, mask=CUBE[0], notes={}),
    "packed.npz": lambda path: np.savez_compressed(path, cube=np.asfortranarray(CUBE), wl=NM),
    "struct.mat": lambda path: scipy.io.savemat(path, {"s": {"hsi": {"data": YXB, "wl": NM}, "id": "a"}}),
    "mask.mat": lambda path: scipy.io.savemat(path, {"data": YXB, "good": YXB > 0, "info": {"wl": NM}}),
    "struct73.mat": matlab_73_struct,
    "ndtiff-axis": lambda path: write_ndtiff(
        path, [({"wavelength": int(NM[b])}, CUBE[b]) for b in (4, 0, 1, 3, 2)]
    ),
    "ndtiff-names": lambda path: write_ndtiff(
        path, [({"channel": NAMES[b], "z": 0}, CUBE[b]) for b in range(5)]
    ),
    "mmstack": lambda path: write_mmstack(path, SERIES[1:], NAMES),
    "a.qptiff": qptiff,
    "preview.tif": lambda path: pages(path, before=[(PREVIEW, TAG)], after=[(CUBE[0] > 9, {})] * 2),
    "generic.tif": lambda path: pages(path, before=[(PREVIEW, TAG)], metadata=None),
    "grey-preview.tif": lambda path: pages(path, before=[(PREVIEW[..., 0], TAG)], compression="lzw"),
    "reduced.tif": lambda path: pages(path, before=[(CUBE[0], TAG | {"subfiletype": 1})], metadata=None),
    "xml.tif": lambda path: pages(
        path, each=lambda band: {"description": f"<a><Wavelength>{NM[band]}</Wavelength></a>"}, metadata=None
    ),
    "one-emission.ome.tif": lambda path: ome(path, channels={"Name": NAMES, "EmissionWavelength": [525] * 5}),
    "ranges.ome.tif": lambda path: ome(path, channels={"Name": [f"{nm - 5}-{nm + 5} nm" for nm in NM]}),
    **{f"modulo-{axis}.ome.tif": lambda path, axis=axis: modulo(path, axis, 5, STEPS) for axis in "CZT"},
    "labels.ome.tif": lambda path: modulo(path, "T", 5, ">" + "".join(f"<Label>{nm}</Label>" for nm in NM)),
    "each.ome.tif": lambda path: ome_images(path, [(CUBE[b], {"Name": NAMES[b]}) for b in range(5)]),
    "timed": lambda path: folder(path, lambda b: f"12-{10 + b // 3}-{(57 + b) % 60:02}_{NAMES[b]}.png"),
    "counted": lambda path: folder(path, lambda b: f"{b:03}_{NAMES[b]}_{10 + b // 3}ms.png"),
}


@pytest.mark.parametrize("name", ONE_CUBE)
def test_every_format_gives_the_same_cube(tmp_path, monkeypatch, caplog, name):
    monkeypatch.setattr(foreign, "READ_BYTES", 200)
    ONE_CUBE[name](tmp_path / name)
    cube = open_cube(tmp_path / name)
    assert cube.image.wavelengths_nm == NM
    np.testing.assert_array_equal(pixels(cube), CUBE)
    np.testing.assert_array_equal(cube.band(3), CUBE[3])
    np.testing.assert_array_equal(cube.spectrum(6, 1), CUBE[:, 1, 6])
    assert not [each for each in caplog.records if each.levelno >= logging.WARNING]


@pytest.mark.parametrize("name", [name for name in ONE_CUBE if "." in name])
def test_a_cut_file_is_refused(tmp_path, name):
    ONE_CUBE[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with pytest.raises(InputError, match=name):
        pixels(open_cube(path))


PLACES = list(np.ndindex(2, 5))
TWO_CUBES = {
    "t.czi": lambda path: czi(path, SERIES),
    "t.lif": lambda path: write_lif(path, SERIES, NM),
    "t.nd2": lambda path: write_nd2(path, SERIES, NM),
    "t.h5": lambda path: hdf5(path, SERIES, "time wavelength y x"),
    "t.nc": lambda path: netcdf(path, SERIES, ("time", "wavelength", "y", "x")),
    "t.ome.tif": lambda path: ome(path, SERIES, "TCYX"),
    "z.ome.tif": lambda path: ome(path, SERIES.swapaxes(0, 1), "CZYX", compression="lzw"),
    "t-modulo.ome.tif": lambda path: modulo(path, "T", 10, STEPS, SERIES),
    "t-imagej.tif": lambda path: tifffile.imwrite(
        path, SERIES, imagej=True, metadata={"axes": "TCYX", "Labels": NAMES * 2}
    ),
    "t-slices.tif": lambda path: tifffile.imwrite(
        path, SERIES, imagej=True, metadata={"axes": "TZYX", "Labels": NAMES * 2}
    ),
    "p.ome.tif": lambda path: ome_images(
        path, [(each, {"axes": "CYX", "Channel": {"Name": NAMES}}) for each in SERIES]
    ),
    "p.zarr": ome_zarr_positions,
    "t.zarr": lambda path: ome_zarr(path, SERIES, "tcyx"),
    "t-mmstack": lambda path: write_mmstack(path, SERIES, NAMES),
    "p-ndtiff": lambda path: write_ndtiff(
        path, [({"position": f"Pos{p}", "channel": NAMES[b]}, SERIES[p, b]) for p, b in PLACES]
    ),
}


@pytest.mark.parametrize("name", TWO_CUBES)
def test_further_axes_are_named_and_never_cut_to_the_first(tmp_path, name):
    TWO_CUBES[name](path := tmp_path / name)
    cube, axis = bl.open(path, raw=True), name[0]
    assert cube.sizes == summarise(cube)["sizes"] == {"t": 1, "p": 1, "z": 1, axis: 2, "c": 5, "y": 6, "x": 7}
    assert tuple(cube.wavelengths_nm) == NM
    for use in (np.asarray, lambda cube: cube.spectrum(0, 0), lambda cube: cube[0]):
        with pytest.raises(InputError, match=f"has 2 .* `at='{axis}=0'`"):
            use(cube)
    np.testing.assert_array_equal(cube.select(**{axis: 1}), SERIES[1])
    np.testing.assert_array_equal(pixels(open_cube(path, at=f"{axis}=0")), SERIES[0])
    with pytest.raises(InputError, match=f"no {axis}=2"):
        open_cube(path, at={axis: 2})


def test_axes_that_the_file_does_not_name(tmp_path):
    np.save(tmp_path / "a.npy", SERIES)
    tifffile.imwrite(tmp_path / "a.tif", SERIES)
    scipy.io.savemat(tmp_path / "a.mat", {"a": SERIES})
    for name in ("a.npy", "a.tif", "a.mat"):
        with pytest.raises(InputError, match="`axes='tbyx'`"):
            open_cube(tmp_path / name)
        np.testing.assert_array_equal(pixels(open_cube(tmp_path / name, axes="tbyx", at="t=1")), CUBE)


def test_time_points_are_bands_only_if_the_user_says_so(tmp_path):
    ome(path := tmp_path / "a.ome.tif", axes="TYX", channels={})
    with pytest.raises(InputError, match=r"5 time points.*`axes='byx'`"):
        pixels(open_cube(path))
    for options in ({"axes": "byx"}, {"wavelengths": NM}):
        np.testing.assert_array_equal(pixels(open_cube(path, **options)), CUBE)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (lambda t, b: f"img_channel{b:03}_position000_time{t:09}_z000.tif", "2 time points"),
        (lambda t, b: f"{5 * t + b:05}_p{t}_c{b}.tif", "2 positions"),
        (lambda t, b: f"mouse{t}_{NAMES[b]}.png", "several cubes"),
        (lambda t, b: f"mouse{t}_{b}.png", "several cubes"),
        (lambda t, b: f"mouse{t}_{5 * t + b}.png", "several cubes"),
        (lambda t, b: f"{5 * t + b}_{NAMES[b]}.png", "several cubes"),
        (lambda t, b: f"{'AB'[t]}_{NAMES[b]}.png", "several series"),
        (lambda t, b: f"band_{6 * t + b}.png", "gap in its series: 5 is missing"),
    ],
)
def test_a_folder_that_is_not_one_whole_cube_is_refused(tmp_path, name, message):
    folder(tmp_path / "a", name, SERIES)
    with pytest.raises(InputError, match=message):
        open_cube(tmp_path / "a")
    if message[0] == "2":
        np.testing.assert_array_equal(pixels(open_cube(tmp_path / "a", at={message[2]: 1})), CUBE)


def test_a_tiff_that_is_not_one_cube_is_refused(tmp_path):
    ome(tmp_path / "twice.ome.tif", SERIES.reshape(10, 6, 7), channels={"Name": NAMES * 2})
    ome(
        tmp_path / "z.ome.tif", CUBE, "ZYX", {}, lambda xml: xml.replace("SizeZ=", 'PhysicalSizeZ="2" SizeZ=')
    )
    pages(tmp_path / "preview.tif", before=[(CUBE[0], TAG)])
    pages(tmp_path / "one.tif", CUBE[:1], before=[(PREVIEW, {})])
    for name, message in {
        "twice.ome.tif": "holds 2 cubes",
        "z.ome.tif": "5 focal planes",
        "preview.tif": "5 wavelengths for 6",
        "one.tif": "`variable=`",
    }.items():
        with pytest.raises(InputError, match=message):
            pixels(open_cube(tmp_path / name))


def test_values_that_are_out_of_range_or_were_never_written(tmp_path):
    with h5py.File(tmp_path / "a.nc", "w") as file:
        data = file.create_dataset("a", CUBE.shape, "f4", fillvalue=9.96921e36)
        data[:3], data.attrs["valid_min"] = CUBE[:3], 500
    expected = np.where((CUBE < 500) | (np.arange(5) > 2)[:, None, None], np.nan, CUBE)
    np.testing.assert_array_equal(pixels(open_cube(tmp_path / "a.nc", axes="byx")), expected)


def test_a_gap_in_wavelengths_is_said(tmp_path, caplog):
    folder(tmp_path / "a", lambda b: f"{500 + 10 * (b + b // 3)}nm.png")
    assert open_cube(tmp_path / "a").image.wavelengths_nm == (500, 510, 520, 540, 550)
    assert "530 is missing" in caplog.text


def planned_folder(path):
    folder(path, lambda b: f"{b:05}_c{b:02}.tif", CUBE[:3])
    (path / "_useq_MDASequence.json").write_text(json.dumps({"channels": [{"config": n} for n in NAMES]}))


def listed_channels(path):
    extra = "".join(f'<Channel ID="Channel:0:{b}" Name="{NAMES[b]}"/>' for b in (3, 4))
    ome(
        path,
        CUBE[:3],
        edit=lambda xml: xml.replace("<TiffData", extra + "<TiffData"),
        photometric="minisblack",
    )


STOPPED = {
    "a.zarr": lambda path: ome_zarr(path, CUBE, "cyx", np.s_[:3]),
    "blank.ome.tif": lambda path: ome(path, CUBE * (np.arange(5) < 3)[:, None, None]),
    "listed.ome.tif": listed_channels,
    "planned": planned_folder,
    "mmstack": lambda path: write_mmstack(path, SERIES[1:], NAMES, taken=3),
}


@pytest.mark.parametrize("name", STOPPED)
def test_a_stack_that_was_stopped_early_says_so(tmp_path, caplog, name):
    STOPPED[name](tmp_path / name)
    cube = open_cube(tmp_path / name)
    assert "2 of its 5 bands are missing" in caplog.text
    assert [frame.header.wavelength_nm for frame in cube.frames()] == list(NM[:3])
    np.testing.assert_array_equal(pixels(cube), CUBE[:3])
    assert not any(summarise(cube, (0, 0))["spectrum"][3:])


def test_more_images_than_the_metadata_describes(tmp_path, caplog):
    ome(path := tmp_path / "a.ome.tif", edit=lambda xml: xml.replace('SizeC="5"', 'SizeC="1"'))
    with pytest.raises(InputError, match="has 5 images, but its metadata describes 1"):
        open_cube(path)
    np.testing.assert_array_equal(pixels(open_cube(path, axes="byx")), CUBE)
    assert not caplog.records


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["500-520nm", "520-540nm"], (510, 530)),
        (["Em 500 nm \N{EN DASH} 520 nm", "Em 520 nm to 540 nm"], (510, 530)),
        (["525/50 nm", "600/100nm"], (525, 600)),
        (["550 ± 10 nm", "560 +/- 10 nm"], (550, 560)),
        (["01-500nm", "02-520nm"], (500, 520)),
        (["mouse450-500nm", "mouse450-520nm"], (500, 520)),
        (["500nm", "520nm", "500nm"], None),
        (["ex 488nm em 520nm", "ex 488nm em 540nm"], None),
    ],
)
def test_names_give_centres(names, expected):
    assert from_names(names) == expected


def test_wavelengths_that_contradict_each_other_are_unknown(tmp_path):
    ome(tmp_path / "a.ome.tif", channels={"Name": NAMES, "EmissionWavelength": list(NM[::-1])})
    np.savez(tmp_path / "a.npz", cube=CUBE, wavelengths=[500, 500, 540, 560, 580])
    assert open_cube(tmp_path / "a.ome.tif").image.wavelengths_nm is None
    assert open_cube(tmp_path / "a.npz").image.wavelengths_nm is None


def test_imagej_calibrations(tmp_path):
    signed = {"cf": 0, "c0": -32768.0, "c1": 1.0, "vunit": "Gray Value"}
    tifffile.imwrite(tmp_path / "a.tif", CUBE + 32000, imagej=True, metadata=signed)
    (tmp_path / "bands").mkdir()
    for band, plane in enumerate(CUBE):
        tifffile.imwrite(tmp_path / f"bands/{band}.tif", plane + 32000, imagej=True, metadata=signed)
    for name in ("a.tif", "bands"):
        np.testing.assert_array_equal(pixels(open_cube(tmp_path / name)), CUBE - 768.0)
    tifffile.imwrite(tmp_path / "a.tif", CUBE, imagej=True, metadata=signed | {"cf": 4})
    with pytest.raises(InputError, match="curved ImageJ calibration"):
        open_cube(tmp_path / "a.tif")


def test_netcdf_packing_agrees_with_xarray(tmp_path):
    values = np.where(CUBE > 3500, np.nan, CUBE / 4000)
    netcdf(path := tmp_path / "a.nc", values, dtype="i2", scale_factor=1e-4, add_offset=0.5, _FillValue=-9999)
    np.testing.assert_allclose(pixels(open_cube(path)), xarray.load_dataset(path).cube, atol=1e-6)


def test_tiles_that_overlap_are_not_stitched(tmp_path):
    czi_tiles(path := tmp_path / "a.czi", [(0, 4), (3, 7)])
    with pytest.raises(InputError, match="2 tiles"):
        open_cube(path)
    np.testing.assert_array_equal(pixels(open_cube(path, at="tile=1")), CUBE[..., 3:])


def test_tivita(tmp_path):
    tivita(path := tmp_path / "2020_SpecCube.dat")
    tivita(tmp_path / "renamed.dat")
    for each in (path, tmp_path, tmp_path / "renamed.dat"):
        np.testing.assert_array_equal(pixels(open_cube(each)), CUBE)
        np.testing.assert_array_equal(open_cube(each).spectrum(6, 1), CUBE[:, 1, 6])
    path.write_bytes(struct.pack(">3i", 1, 1, 100) + np.full(100, 0.3, ">f4").tobytes())
    cube = bl.open(path)
    assert (cube.quantity, *cube.wavelengths_nm[::99]) == ("reflectance", 500, 995)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match="copy it again"):
        open_cube(path)


def test_absurd_sizes_are_refused(tmp_path):
    shape = (9, 10**6, 10**6)
    (tmp_path / "SpecCube.dat").write_bytes(struct.pack(">3i", *shape[::-1]))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", shape, "u2", chunks=(1, 9, 9))
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("a.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"shape": shape, "fortran_order": False, "descr": "<u2"})
    ome(tmp_path / "a.ome.tif", edit=lambda xml: xml.replace('SizeT="1"', 'SizeT="2000000000"'))
    for name in ("SpecCube.dat", "a.h5", "a.npz", "a.ome.tif"):
        with pytest.raises(InputError, match="claims"):
            open_cube(tmp_path / name, axes="byx")


def test_a_real_lif_file():
    import liffile

    path = shared("as-saved/leica-lif/sweep.lif")
    cube = open_cube(path)
    assert cube.image.wavelengths_nm == tuple(range(550, 741, 10))
    np.testing.assert_array_equal(pixels(cube), liffile.imread(path, 0))
    cube = open_cube(path, variable="x_y_z_t_lambdaEmi", at="t=1,z=4")
    np.testing.assert_array_equal(pixels(cube), liffile.imread(path, 2)[1, :, 4])
