import gzip
import re
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from pyarrow import parquet

from keras_msrl.tables import read_table, write_table

CLEAN = """city,placed,paid,amount,units
Zürich,2024-01-15,true,1234.5,3
Oslo,2024-02-01,false,-0.25,1200
,,true,,7
"""
EXPECTED = pd.DataFrame(
    {
        "city": ["Zürich", "Oslo", np.nan],
        "placed": np.array(["2024-01-15", "2024-02-01", "NaT"], "datetime64[us]"),
        "paid": [True, False, True],
        "amount": [1234.5, -0.25, np.nan],
        "units": [3, 1200, 7],
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read_text(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read_text


def column(*cells):
    return "x;n\n" + "".join(f"{cell};1\n" for cell in cells)


def values(series):
    return [None if pd.isna(value) else value for value in series]


def assert_clean(frame):
    assert_frame_equal(frame.fillna({"city": ""}), EXPECTED.fillna({"city": ""}))
    assert frame["city"].isna().tolist() == [False, False, True]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


RESAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234").replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234").replace("1200", "1 200"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "byte-order mark": "\ufeff" + CLEAN.replace("city", '"city"'),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,,\n"),
    "title": "Orders,,,,\n\n" + CLEAN,
    "export details": "Exported by,Ann\nOn,2024-05-01\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "padding": CLEAN.replace(",", " , ").replace(" Oslo", '"Oslo"').replace(" false ", ' "false"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "gap marks": CLEAN.replace(",,true,,", "n/A,NULL,TRUE,#DIV/0!,"),
    "weak gap marks": CLEAN.replace(",,true,,", ",-,True,None,"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "day first": re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3.\2.\1", CLEAN),
    "month first": re.sub(r"(\d{4})-0(\d)-0?(\d+)", r"\2/\3/\1", CLEAN),
    "month names": CLEAN.replace("2024-01-15", "15-JAN-2024").replace(
        "2024-02-01", '"February 1, 2024"'
    ),
}


@pytest.mark.parametrize("name", RESAVED)
def test_a_resaved_file_reads_like_the_clean_one(read, name):
    assert_clean(read(RESAVED[name]))


def test_gzip_and_other_encodings(read):
    assert_clean(read(gzip.compress(GERMAN.encode()), "t.CSV.GZ"))
    for encoding in ("cp1252", "utf-16"):
        assert_clean(read(CLEAN.encode(encoding), encoding=encoding))


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["(2.5)", "3-", "\u22124", "\uff15"], {}, [-2.5, -3, -4, 5]),
        (["$1,200.50", "-$3"], {}, [1200.5, -3]),
        (["5%", "12,5 %"], {}, [0.05, 0.125]),
        (["12,34,567.5", "1'000"], {}, [1234567.5, 1000]),
        (["1.234", "0.125"], {}, [1.234, 0.125]),
        (["1.234", "5"], {"decimal": "."}, [1.234, 5]),
        (["1.234", "5"], {"decimal": ","}, [1234, 5]),
        (["1,234", "5"], {"decimal": ","}, [1.234, 5]),
        (["9007199254740993", "1"], {}, [9007199254740993, 1]),
        (["TRUE", "", "false"], {}, [True, None, False]),
        (["", "NA"], {}, [None, None]),
        (["None", "Mild", "NA"], {}, ["None", "Mild", None]),
        (["None", "None"], {}, ["None", "None"]),
        (["DE", "NA", "ZA", "n/a"], {}, ["DE", "NA", "ZA", None]),
        (["M", "NA", "F"], {}, ["M", None, "F"]),
        (["1st", "2nd", "3rd", "crew"], {}, ["1st", "2nd", "3rd", "crew"]),
        (["1.2.10", "1.3.11"], {}, ["1.2.10", "1.3.11"]),
        (["01/02/2024"], {"date_order": "dmy"}, [datetime(2024, 2, 1)]),
        (["01/02/2024"], {"date_order": "mdy"}, [datetime(2024, 1, 2)]),
        (["01/02/03"], {"date_order": "ymd"}, [datetime(2001, 2, 3)]),
        (["02/02/2024"], {}, [datetime(2024, 2, 2)]),
        (["1/31/2024 12:05 AM"], {}, [datetime(2024, 1, 31, 0, 5)]),
        (["1/31/2024 1:05:09 pm"], {}, [datetime(2024, 1, 31, 13, 5, 9)]),
        (["2024-01-31T23:00:00.5-03:30"], {}, [datetime(2024, 2, 1, 2, 30, 0, 500_000, UTC)]),
        (["01", " 2 ", "NA", ""], {"text_columns": ["x", "absent"]}, ["01", " 2 ", "NA", None]),
        (["01", " 2 ", "NA", ""], {"categories": {"x": []}}, ["01", "2", None, None]),
        (["NA", "n/a"], {"categories": {"x": ["NA", "DE"]}}, ["NA", None]),
        (["NA", "DE"], {"categories": {"x": ["DE", "other"]}}, [None, "DE"]),
    ],
)
def test_cells(read, cells, options, expected):
    assert values(read(column(*cells), **options)["x"]) == expected


def test_one_column_settles_the_conventions_of_another(read):
    frame = read("a;b;c;d\n1.234;0,5;01/02/2024;31/01/2024\n")
    assert frame.iloc[0].tolist() == [1234, 0.5, datetime(2024, 2, 1), datetime(2024, 1, 31)]
    assert read("a,b\n1.234,1\n")["a"].tolist() == [1.234]


@pytest.mark.parametrize(
    ("content", "options", "names", "rows"),
    [
        (",a,b\n0,x,y\n1,z,w\n", {}, ["column_1", "a", "b"], 2),
        ("a,,b,c\n1,2,3,4\n", {}, ["a", "column_2", "b", "c"], 1),
        ("GDP\nland,2019,2020\nDE,1,2\n", {}, ["land", "2019", "2020"], 1),
        ("0,1\n5,6\n", {}, ["0", "1"], 1),
        ("5,6\n7,8\n", {"header_row": 0}, ["column_1", "column_2"], 2),
        ("by,Ann\n\na,b\n1,2\n", {"header_row": 3}, ["a", "b"], 1),
        ("x\n1,5\n2,5\n", {"separator": ";"}, ["x"], 2),
        ("kg, net;m, gross\n1,5;2,5\n", {}, ["kg, net", "m, gross"], 1),
        ("a,b\n1,1\n2,oops\n", {"columns": ["a"]}, ["a"], 2),
        ("a,b\nShell,5\nBP,3\nTotal,4\n", {}, ["a", "b"], 3),
    ],
)
def test_layout(read, content, options, names, rows):
    frame = read(content, **options)
    assert (list(frame), len(frame)) == (names, rows)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (column("5", "1.234"), {}, r"column 'x', line 3: '1.234' is ambiguous.*--decimal"),
        ('x,n\n"1,234",1\n', {}, r"'1,234' is ambiguous.*1234.*1\.234"),
        ('x,y\n1.234,"0,5"\n', {}, "'1.234' is ambiguous"),
        (column("1.5", "2.5", "3,5"), {}, "line 4: '3,5' is not a number.*--decimal"),
        (column("1.5"), {"decimal": ","}, "'1.5' is not a number.*--decimal"),
        ('t,x\n"a\nb",1\n\nc,2\nd,ca. 3\n', {}, "'x', line 6: 'ca. 3'.*--categorical 'x'"),
        (column(*["tbd"] * 9, 1, 2), {}, "'tbd' is not a number"),
        (column("<5", "<3", "7"), {}, "'<5' is not a number"),
        (column("$5", "€5"), {}, r"'\$5' is not a number"),
        (column("5%", "0.2"), {}, "'5%' is not a number"),
        (column("1 kg", "2.5 kg", "3kg"), {}, "'1 kg' is a number with a unit.*--categorical"),
        (column("01/02/2024"), {}, "line 2: '01/02/2024' is ambiguous.*--date-order"),
        (column("2024-01-01", "2024-02-30"), {}, "line 3: '2024-02-30' is not a date"),
        (column("2024-01-01", "soon"), {}, "'soon' is not a date.*--categorical"),
        (column("1/31/2024"), {"date_order": "dmy"}, "not a date in the order dmy"),
        ("a,b\nx,1\ny,2\nTotal,3\n", {}, "line 4: 'Total' marks a row of totals"),
        ("a,b\n1,2\n3,4\n5\n", {}, "line 4 has 1 cell"),
        ("a,b\n1,2\n3,4\n5,5,\n", {}, "line 4 has 3 cell"),
        ('a,b\n1,"x\n2,y\n', {}, "line 2 has a misplaced quote"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", {}, "line 1 looks like data.*--header-row 0"),
        ("g,g,h,\na,b,c,d\n1,2,3,4\n", {}, "line 1 or on line 2.*--header-row"),
        ("a,,c\nx,y,z\n", {}, "line 1 or on line 2"),
        ("a,a\n1,2\n", {}, "2 columns are named 'a'"),
        ("a,b\n", {}, "no rows"),
        ("", {}, "empty"),
        (CLEAN, {"header_row": 9}, "line 9 is empty"),
        (CLEAN.encode("cp1252"), {}, "not utf-8 text.*--encoding"),
        (CLEAN.encode("utf-16"), {}, "not utf-8 text.*--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {"name": "t.csv.gz"}, "not a complete gzip"),
        (CLEAN, {"name": "t.xlsx"}, "cannot be read as a workbook"),
        (CLEAN, {"name": "t.parquet"}, "cannot be read as Parquet"),
        (CLEAN, {"name": "t.json"}, "must end in"),
        (CLEAN, {"encoding": "latin-99"}, "--encoding 'latin-99'"),
        (CLEAN, {"separator": ";;"}, "--separator must be"),
        (CLEAN, {"decimal": ";"}, "--decimal must be"),
        (CLEAN, {"date_order": "us"}, "--date-order must be"),
    ],
)
def test_a_fault_gets_one_line_that_names_it(read, content, options, message):
    with pytest.raises(ValueError, match=message) as error:
        read(content, **options)
    assert "\n" not in str(error.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(ValueError, match=r"t\.csv: there is no such file"):
        read_table(tmp_path / "t.csv")


def test_labels_that_differ_only_in_case_get_a_warning(read):
    with pytest.warns(UserWarning, match="'Oslo' and 'OSLO' are read as different"):
        read(column("Oslo", "OSLO"))


def test_size_limits(read, monkeypatch, tmp_path):
    monkeypatch.setattr("keras_msrl.tables.sources.MAX_BYTES", 5000)
    long = ("a,b\n" + "1,2\n" * 2000).encode()
    for content, name in [(long, "t.csv"), (gzip.compress(long), "t.gz")]:
        with pytest.raises(ValueError, match="larger than"):
            read(content, name)
    monkeypatch.setattr("keras_msrl.tables.layout.MAX_CELLS", 14)
    for name in ("t.csv", "t.parquet"):
        write_table(EXPECTED, tmp_path / name)
        with pytest.raises(ValueError, match="more than 14 cells"):
            read_table(tmp_path / name)


def test_workbook(tmp_path):
    rows = [
        [None, "Orders"],
        [],
        [None, *EXPECTED],
        [None, "Zürich ", date(2024, 1, 15), True, 1234.5, 3],
        [None, "Oslo", "1 Feb 2024", "FALSE", "-0,25", "1200"],
        [None, None, None, True, "#N/A", 7],
    ]
    path = workbook(tmp_path / "t.xlsx", Notes=[["see overleaf"]], Data=rows)
    for sheet in ("Data", "2", 2):
        assert_clean(read_table(path, sheet=sheet))
    with pytest.raises(ValueError, match=r"'Data' is larger.*--sheet"):
        read_table(path)
    with pytest.raises(ValueError, match=r"no sheet 'data'.*\['Notes', 'Data'\]"):
        read_table(path, sheet="data")


def test_a_number_stored_in_a_workbook_is_never_ambiguous(tmp_path):
    path = workbook(tmp_path / "t.xlsx", Empty=[], Data=[["x", "key"], [1.234, 7], [5, "08"]])
    for decimal in (None, ","):
        frame = read_table(path, decimal=decimal, text_columns=["key"])
        assert frame.to_dict("list") == {"x": [1.234, 5], "key": ["7", "08"]}


def test_parquet_types_are_simplified(tmp_path):
    path = tmp_path / "t.parquet"
    stored = {
        "money": pa.array([Decimal("1.50"), None]),
        "day": pa.array([date(2024, 1, 2), None]),
        "zoned": pa.array([0, None], pa.timestamp("s", "Asia/Tokyo")),
        "span": pa.array([1500, None], pa.duration("ms")),
        "code": pa.array(["01", None]).dictionary_encode(),
        "digits": pa.array(["1.234", "NA"]),
        "key": pa.array([2**60 + 1, None]),
    }
    parquet.write_table(pa.table(stored), path)
    frame = read_table(path, text_columns=["key"])
    first = [
        1.5,
        datetime(2024, 1, 2),
        datetime(1970, 1, 1, tzinfo=UTC),
        1.5,
        "01",
        1.234,
        str(2**60 + 1),
    ]
    assert frame.iloc[0].tolist() == first
    assert frame.iloc[1].isna().all()
    parquet.write_table(pa.table({"tags": [[1], [2]]}), path)
    with pytest.raises(ValueError, match="column 'tags' holds list"):
        read_table(path)


@pytest.mark.parametrize(
    ("name", "options"),
    [("penguins.csv", {}), ("winequality-white.csv", {"sep": ";"}), ("pol.csv.gz", {})],
)
def test_public_tables_agree_with_pandas(data_folder, name, options):
    expected = pd.read_csv(data_folder / name, **options)
    assert_frame_equal(read_table(data_folder / name), expected)


@pytest.mark.parametrize("seed", range(10))
def test_random_frames_survive_a_round_trip(tmp_path, seed, monkeypatch):
    monkeypatch.setattr("keras_msrl.tables.layout._CHUNK_CELLS", 64)
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 300)
    frame = pd.DataFrame(
        {
            "real": rng.normal(size=n) * 10.0 ** rng.integers(-20, 20, n),
            "whole": rng.integers(-(2**62), 2**62, n),
            "flag": rng.random(n) < 0.5,
            "time": rng.integers(0, 2**51, n).astype("datetime64[us]"),
            "text": ["a" + "".join(rng.choice(list(',;\t"\n\r é|'), 3)) + "z" for _ in range(n)],
        }
    )
    path = tmp_path / ["t.csv", "t.tsv", "t.csv.gz", "T.TSV.GZ", "t.parquet"][seed % 5]
    write_table(frame, path)
    assert_frame_equal(read_table(path), frame, check_exact=True)


def test_written_text_is_not_a_formula(tmp_path):
    cells = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "-1", "-", "a=b"]
    frame = pd.DataFrame({"=x": cells, "kind": pd.Categorical(cells), "n": -1.5})
    before = frame.copy()
    write_table(frame, tmp_path / "t.csv")
    written = pd.read_csv(tmp_path / "t.csv")
    inert = ["'" + cell for cell in cells[:5]] + cells[5:]
    assert written.to_dict("list") == {"'=x": inert, "kind": inert, "n": [-1.5] * 8}
    assert_frame_equal(frame, before)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "t.parquet"
    write_table(EXPECTED, path)
    with pytest.raises(pa.ArrowException):
        write_table(pd.DataFrame({"x": [1, "a"]}), path)
    with pytest.raises(ValueError, match=r"must end in \.csv"):
        write_table(EXPECTED, tmp_path / "t.xlsx")
    assert list(tmp_path.iterdir()) == [path]
    assert_clean(read_table(path))


def test_import_is_light():
    code = "import sys, keras_msrl.tables; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"tensorflow", "keras", "sklearn", "scipy"} & set(loaded)


def test_a_required_column_is_named_with_its_nearest_match(tmp_path):
    (path := tmp_path / "t.csv").write_text("Body Mass,age\n1,2\n")
    with pytest.raises(ValueError, match=r"no column 'body_mass'.*nearest is 'Body Mass'"):
        read_table(path, columns=["body_mass"], required=["body_mass"])
    with pytest.raises(ValueError, match=r"no column 'zzz'\. It has 'Body Mass', 'age'"):
        read_table(path, required=["zzz"])
