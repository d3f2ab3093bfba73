"""Writes the least that makes a file of formats which have no writer to install. A series is t, c, y, x."""

import json
import struct

import numpy as np


def write_ndtiff(folder, planes):
    """Takes each plane with its axes. Bandloom reads only by the index, so the TIFF has no directories."""
    folder.mkdir()
    name = b"a_NDTiffStack.tif"
    with (folder / name.decode()).open("wb") as data, (folder / "NDTiff.index").open("wb") as index:
        for axes, plane in planes:
            key, start = json.dumps(axes).encode(), data.tell()
            data.write(plane.tobytes() + b"{}")
            index.write(struct.pack("<I", len(key)) + key + struct.pack("<I", len(name)) + name)
            index.write(struct.pack("<8I", start, *plane.shape[::-1], 1, 0, start + plane.nbytes, 2, 0))


def write_mmstack(folder, series, names, taken=None):
    times, bands, rows, columns = series.shape
    summary = {
        "MicroManagerVersion": "2.0",
        "Prefix": "a",
        "Frames": times,
        "Channels": bands,
        "ChNames": names,
    }
    text = json.dumps(summary).encode().ljust(400)
    places = list(np.ndindex(times, bands))[:taken]
    first, size = 40 + len(text), 162 + rows * columns * 2 + 8
    starts = [first + at * size for at in range(len(places))]
    index = first + len(places) * size
    data = (
        b"II*\0"
        + struct.pack("<9I", first, 54773648, index, 483765892, 0, 99384722, 0, 2355492, len(text))
        + text
    )
    for start, place in zip(starts, places, strict=True):
        tags = {256: columns, 257: rows, 258: 16, 259: 1, 262: 1, 273: start + 162, 277: 1, 278: rows}
        tags |= {279: rows * columns * 2, 284: 1, 296: 1, 339: 1}
        data += struct.pack("<H", 13) + b"".join(
            struct.pack("<HHII", tag, 4, 1, n) for tag, n in tags.items()
        )
        data += struct.pack(
            "<HHIII", 51123, 2, 8, start + size - 8, 0 if start == starts[-1] else start + size
        )
        data += series[place].tobytes() + b'{"a":1}\0'
    data += struct.pack("<II", 3453623, len(places))
    data += b"".join(
        struct.pack("<5I", c, 0, t, 0, start) for start, (t, c) in zip(starts, places, strict=True)
    )
    folder.mkdir()
    (folder / "a_MMStack_Pos0.ome.tif").write_bytes(data)


def write_lif(path, series, nm):
    axes = zip(
        (4, 5, 2, 1),
        series.shape,
        (0, nm[0] * 1e-9, 0, 0),
        (1, (nm[-1] - nm[0]) * 1e-9, 1e-5, 1e-5),
        strict=True,
    )
    strides = [2 * int(np.prod(series.shape[at + 1 :])) for at in range(4)]
    dimensions = "".join(
        f'<DimensionDescription DimID="{number}" NumberOfElements="{size}" Origin="{origin}" '
        f'Length="{length}" Unit="m" BytesInc="{stride}" BitInc="0"/>'
        for (number, size, origin, length), stride in zip(axes, strides, strict=True)
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children><Element Name="scan"><Data>'
        '<Image><ImageDescription><Channels><ChannelDescription DataType="0" ChannelTag="0" Resolution="16" '
        'NameOfMeasuredQuantity="" Min="0" Max="65535" Unit="" LUTName="" IsLUTInverted="0" BytesInc="0" '
        f'BitInc="0"/></Channels><Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>'
        f'<Memory Size="{series.nbytes}" MemoryBlockID="M"/></Element></Children></Element>'
        "</LMSDataContainerHeader>"
    )
    with path.open("wb") as file:
        file.write(struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le"))
        file.write(struct.pack("<IIBQBI", 0x70, 16, 0x2A, series.nbytes, 0x2A, 1) + "M".encode("utf-16-le"))
        file.writelines(plane.tobytes() for cube in series for plane in cube)


def write_nd2(path, series, nm):
    times, bands, rows, columns = series.shape
    attributes = {"uiWidth": columns, "uiWidthBytes": columns * bands * 2, "uiHeight": rows, "uiComp": bands}
    attributes |= {"uiBpcInMemory": 16, "uiBpcSignificant": 16, "uiSequenceCount": times, "ePixelType": 1}
    attributes |= {"uiTileWidth": columns, "uiTileHeight": rows, "eCompression": 2, "dCompressionParam": 0.0}
    planes = {
        f"a{band}": {"uiCompCount": 1, "sDescription": f"{each:g}nm", "uiColor": 255, "uiModalityMask": 1}
        | {"pFluorescentProbe": {"m_EmissionSpectrum": {"pPoint": {"Point0": {"dWavelength": each}}}}}
        for band, each in enumerate(nm)
    }
    picture = {
        "sPicturePlanes": {"uiCount": bands, "uiCompCount": bands, "sPlaneNew": planes, "sSampleSetting": {}}
    }
    picture |= {"dCalibration": 2.0, "bCalibrated": 1, "dAspect": 1.0}
    loop = {"uiCount": times, "dStart": 0.0, "dPeriod": 1.0, "dDuration": 1.0}
    loop |= dict.fromkeys(("dMinPeriodDiff", "dMaxPeriodDiff", "dAvgPeriodDiff"), 1.0)
    chunks = {
        b"ImageAttributesLV!": _variant({"SLxImageAttributes": attributes | {"uiVirtualComponents": bands}}),
        b"ImageMetadataSeqLV|0!": _variant({"SLxPictureMetadata": picture}),
        b"ImageMetadataLV!": _variant({"SLxExperiment": {"eType": 1, "uLoopPars": loop}}),
    }
    with path.open("wb") as file:

        def chunk(name, data, padded=0):
            start, name = file.tell(), name.ljust(padded, b"\0")
            file.write(struct.pack("<IIQ", 0x0ABECEDA, len(name), len(data)) + name)
            file.write(data)
            return name.rstrip(b"\0") + struct.pack("<QQ", start, len(data))

        chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"))
        listed = [chunk(name, data) for name, data in chunks.items()]
        for t, cube in enumerate(series):
            listed.append(chunk(b"ImageDataSeq|%d!" % t, bytes(8) + cube.transpose(1, 2, 0).tobytes(), 4072))
        end = b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", file.tell())
        chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", b"".join(listed) + end)


def _variant(items):
    """Nikon's encoding of nested settings."""
    data = b""
    for key, value in items.items():
        kind = {int: 3, float: 6, str: 8, dict: 11}[type(value)]
        head = bytes([kind, len(key) + 1]) + f"{key}\0".encode("utf-16-le")
        if isinstance(value, dict):
            inner = _variant(value)
            body = struct.pack("<IQ", len(value), len(head) + 12 + len(inner)) + inner + bytes(8 * len(value))
        else:
            body = (
                f"{value}\0".encode("utf-16-le")
                if kind == 8
                else struct.pack("<I" if kind == 3 else "<d", value)
            )
        data += head + body
    return data
