import pytest

from bandloom.protocols.errors import InputError
from bandloom.store.tables.study import Entry, Study, read_study


@pytest.fixture
def table(tmp_path):
    (tmp_path / "scans").mkdir()
    for name in ("scans/a.hdr", "scans/b.hdr", "a.tif", "b.tif"):
        (tmp_path / name).touch()

    def write(text, name="study.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        "subject,scan,labels\nM 1,scans/a.hdr,a.tif\nM 2,scans/b.hdr,b.tif\n",
        "\ufeffSpring study;;;\r\n\r\nLabels;Patient_ID;SCAN;Notes\r\n"
        "a.tif;M 1;scans\\a.hdr;moved, twice\r\n;;;\r\nb.tif; M 2 ;.\\scans\\b.hdr;\r\n",
        'Subject\tScan\tLabel\nM 1\t"""scans/a.hdr"""\ta.tif\nM 2\tscans/b.hdr\tb.tif',
    ],
)
def test_a_table_as_people_save_it(table, tmp_path, text):
    assert [(e.subject, e.scan, e.labels) for e in read_study(table(text)).entries] == [
        ("M 1", tmp_path / "scans/a.hdr", tmp_path / "a.tif"),
        ("M 2", tmp_path / "scans/b.hdr", tmp_path / "b.tif"),
    ]


def test_spellings_of_one_subject_are_one_subject(table):
    names = (
        "Mouse 1",
        "mouse1",
        "MOUSE\u00a0 1",
        "Mouse\u200b 1",
        "mouse_01",
        "Mouse 11",
        "007",
        "7",
        "7.0",
        "70",
    )
    study = read_study(table("subject,scan,labels\n" + "".join(f"{n},scans/a.hdr,a.tif\n" for n in names)))
    assert study.subjects == ["Mouse 1", "Mouse 11", "007", "70"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("subject,scan\na,scans/a.hdr\n", "no column 'labels'"),
        ("subject,scan,labels\na,scans/a.hdr,a.tif\n,scans/b.hdr,b.tif\n", "line 3: 'subject' is empty"),
        ("subject,scan,labels\nNaN,scans/a.hdr,a.tif\n", "line 2: 'subject' is 'NaN'"),
        ("subject,scan,labels\na,scans/a.hdr,NaN\n", "line 2: 'labels' is 'NaN'"),
        ("subject,scan,labels\na,scans/c.hdr,a.tif\n", "line 2: 'scans/c.hdr' does not exist"),
        ("subject,scan,labels,cohort\na,scans/a.hdr,a.tif,x\nA,scans/b.hdr,b.tif,y\n", "one cohort"),
    ],
)
def test_a_bad_row_is_named(table, text, cause):
    with pytest.raises(InputError, match=cause):
        read_study(table(text))


def test_a_validation_cohort_is_known_by_its_usual_names():
    kept_back = [
        "Validation",
        "validation_set",
        "external validation",
        "val",
        "held-out",
        "Test 2",
        "TestSet",
        "FinalValidation",
        "validation, strain B",
    ]
    trained_on = ["A", "testis", "train/val", "non-test", "test-retest", "Val-de-Grâce"]
    entries = [Entry(name, "a", None, cohort=name) for name in (*kept_back, *trained_on)]
    assert Study(entries).validation_subjects() == kept_back
