import numpy as np
import openpyxl
import pytest

from bandloom.protocols.errors import InputError
from bandloom.store.settings import read_plan, read_rig
from bandloom.store.tables.table import read_table, write_csv
from tests.shared_data import shared

CLEAN = "Subject,Class,450.5,500\n007,Tumör,0.25,1.250\n008,normal,-0.5,2\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def saved(folder, text, encoding="utf-8", name="a.csv"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN + "Total,,-0.25,3.25\n",
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace(",", ", ").replace("Subject", "SUBJECT"),
        "Study 4, spring\n\n" + CLEAN.replace("\n", ",,\n,,,,,\n"),
        "sep=;\nExported;today;;\n" + EUROPEAN,
    ],
)
def test_a_table_as_people_save_it(tmp_path, text, encoding):
    table = read_table(saved(tmp_path, text, encoding))
    assert (table.column("subject"), table.column("class")) == (["007", "008"], ["Tumör", "normal"])
    assert [table.number(heading) for heading in table.header] == [None, None, 450.5, 500]
    assert (table.numbers(2).tolist(), table.numbers("500").tolist()) == ([0.25, -0.5], [1.25, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n\n3,x\n", "line 4, column 'b': 'x' is not a number"),
        ("a,b\n1,2\n3,\n4,5\n", "line 3, column 'b': the cell is empty"),
        ("a;b\n1;1,250\n2;3\n", "line 2, column 'b': '1,250' could be 1250 or 1.25"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: there are 3 cells for 2 headings"),
        ("a,b\n1,2,5\n3,4,5\n6,7,5\n", "line 2: there are 3 cells for 2 headings"),
        ('a,b\n1,"2\n3,4\n', "quotation marks"),
        ("a,c\n1,2\n", "no column 'b'; it has a, c"),
        ("b,B\n1,2\n", "2 columns headed"),
        ("", "holds no table"),
    ],
)
def test_a_faulty_table_names_the_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, text), expect=["a", "b"]).numbers("b")


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_csv(tmp_path / "a.csv", ["name", "value"], [["=1+1", -2.5], ['@é,"', np.nan]])
    assert (tmp_path / "a.csv").read_text("utf-8-sig") == 'name,value\n\'=1+1,-2.5\n"\'@é,""",\n'
    assert read_table(tmp_path / "a.csv").column("name") == ["=1+1", '@é,"']


def test_a_workbook_with_a_cover_sheet_a_title_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in (["Study 4"], [], ["subject", 450.125], ["m1", 1.125], [None, "0,5"]):
        sheet.append(row)
    sheet.merge_cells("A4:A5")
    book.save(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx")
    assert (table.column("subject"), table.lines) == (["m1", "m1"], (4, 5))
    assert (table.number(table.header[1]), table.numbers(1).tolist()) == (450.125, [1.125, 0.5])


def test_a_strict_workbook_equals_its_csv():
    book, text = (read_table(shared(f"skin-lesions-nir/Databrief.{end}")) for end in ("xlsx", "csv"))
    assert (len(book.rows), book.column("Sample")) == (714, text.column("Sample"))
    assert list(map(book.number, book.header)) == list(map(text.number, text.header))
    np.testing.assert_array_equal(book.numbers(128), text.numbers(128))


PLAN = '[[acquisitions]]\nname = "Gfp"\nmode = "fluorescence"\nbands = "500:520:10"\nexposure_ms = 2.5\n'


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAN.replace("\n", "\r\n"), "utf-16"),
        (PLAN.replace("2.5", "\xa02,5  # ms"), "utf-8-sig"),
        (PLAN.replace("acq", "ACQ").replace("exposure_ms", "Exposure-MS").replace("fluo", "Fluo"), "cp1252"),
    ],
)
def test_a_plan_as_people_type_it(tmp_path, text, encoding):
    assert read_plan(saved(tmp_path, text, encoding, "a.toml")) == read_plan(
        saved(tmp_path, PLAN, name="b.toml")
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2.5", "2,500", "line 5.*decimal point"),
        ("520:10", "520:2,5", "band at 5 nm"),
        ('"Gfp"', "\u201cGfp\u201d", "straight quotation marks"),
        ("mode", 'NAME = "b"\nmode', "'name' is given twice"),
    ],
)
def test_a_faulty_plan_names_the_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_plan(saved(tmp_path, PLAN.replace(old, new), name="a.toml"))


def test_a_rig_keeps_the_case_of_its_own_names(tmp_path):
    text = (
        '[Cameras.Main]\nPixel_Size_um = 6,45\nProperties = {Gain = 2}\n[LAMPS.Xe]\nController = "Box"\n'
        '[controllers.Box]\nDriver = "lambda10"\nPort = "COM3"\n'
    )
    camera = read_rig(saved(tmp_path, text, name="rig.toml")).cameras["Main"]
    assert (camera.pixel_size_um, camera.properties) == (6.45, {"Gain": 2})
    with pytest.raises(InputError, match="forward slashes"):
        read_rig(saved(tmp_path, text.replace("Prop", 'config = "C:\\new.cfg"\nProp'), name="rig.toml"))


def test_text_stays_text_where_semicolons_part_the_cells(tmp_path):
    write_csv(tmp_path / "a.csv", ["subject", "site"], [["a;=1+1", "b"], ["c", "d"], ["e", "f"]])
    assert "a;'=1+1" in (tmp_path / "a.csv").read_text()
    assert read_table(tmp_path / "a.csv").column("subject")[0] == "a;=1+1"
