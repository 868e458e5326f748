"""Files that people really save, and that a naive reader gets wrong."""

from contextlib import nullcontext
from datetime import timedelta

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from keras_msrl.tables import read_table, write_table
from keras_msrl.tables.dates import _in_their_century


@pytest.fixture
def read(tmp_path):
    def read_lines(*lines, **options):
        (tmp_path / "t.csv").write_text("\n".join(lines) + "\n")
        return read_table(tmp_path / "t.csv", **options)

    return read_lines


def test_a_hidden_sheet_is_read_only_by_name_and_durations_are_seconds(tmp_path):
    book = openpyxl.Workbook()
    book.active.title, book.active.sheet_state, shown = "lists", "hidden", book.create_sheet("data")
    for row in [["code"], *([number] for number in range(9))]:
        book["lists"].append(row)
    for row in (["took"], [timedelta(hours=26, seconds=1)], [timedelta(minutes=5)]):
        shown.append(row)
    book.active = 1
    book.save(tmp_path / "t.xlsx")
    for sheet in (None, 1):
        assert read_table(tmp_path / "t.xlsx", sheet=sheet)["took"].tolist() == [93601, 300]
    assert list(read_table(tmp_path / "t.xlsx", sheet="lists")) == ["code"]


@pytest.mark.parametrize(
    "cells", [["02134", "90210", "10001"], ["250.1", "250.10", "250.1", "401"]]
)
def test_codes_in_digits_stay_as_typed_unless_they_are_called_numeric(read, tmp_path, cells):
    pd.DataFrame({"code": cells}).to_parquet(tmp_path / "t.parquet")
    with pytest.warns(UserWarning, match="--numeric 'code'") if "." in cells[0] else nullcontext():
        assert read("code", *cells)["code"].tolist() == cells
        assert read_table(tmp_path / "t.parquet")["code"].tolist() == cells
    assert read("code", *cells, numeric=["code"])["code"].tolist() == list(map(float, cells))


def test_measurements_typed_with_and_without_a_last_zero_are_numbers(read):
    cells = [f"{number / 10}" for number in range(100)] + ["1.50", "0.50"]
    assert read("size", *cells)["size"].dtype == float


@pytest.mark.parametrize(
    "lines",
    [
        ["39,State-gov,Bachelors,Male", "50,Private,Masters,Male", "38,Private,School,Female"],
        ["0,tcp,http,ok,0", "1,udp,dns,ok,5", "0,tcp,ftp,bad,7"],
        ["x,s,n", "x,y,n", "b,s,w", "x,y,w"],
    ],
)
def test_a_file_without_names_loses_no_record(read, lines):
    with pytest.raises(ValueError, match="--header-row 0"):
        read(*lines)
    clean = read(*lines, header_row=0)
    assert len(clean) == len(lines)
    for junk in ("|1x3 Cross validator", "Survey of 2024" + "," * (clean.shape[1] - 1)):
        assert read(junk, *lines, header_row=0).equals(clean)
    assert read("a," * clean.shape[1], *lines, header_row=0, skip_lines=1).equals(clean)


@pytest.mark.parametrize("names", ["town,2021,2022", "town,kind,size", "0,1,2"])
def test_ordinary_names_are_still_names(read, names):
    assert list(read(names, "Ayr,4,5", "Ely,7,2")) == names.split(",")


def test_times_with_dots_and_tickets_are_labels(read):
    tickets = ["113803", "A/5 21171", "373450", "330877", "PC 17599", "17463", "349909", "347742"]
    times = [f"{hour}.00.00" for hour in (18, 19, 23, 0, 9, 10, 11, 12)]
    frame = read(
        "day;time;ticket", *(f"13/03/2004;{a};{b}" for a, b in zip(times, tickets, strict=True))
    )
    assert (frame["time"].tolist(), frame["ticket"].tolist()) == (times, tickets)
    assert frame["day"][0] == pd.Timestamp("2004-03-13")
    assert read("time", *times[:3])["time"].tolist() == times[:3]


@pytest.mark.parametrize("last", ["Gesamt,36,4.5", ",36,4.5", "Summe,36,", ",36,0.56"])
def test_a_row_of_totals_is_known_by_its_sums(read, last):
    lines = ["shop,units,share", *(f"s{n},{n},{n / 8}" for n in range(1, 9))]
    assert len(read(*lines)) == 8
    with pytest.raises(ValueError, match=r"line 10.*totals"):
        read(*lines, last)


def test_a_last_row_that_equals_a_few_others_by_chance_is_a_record(read):
    assert len(read("shop,units,flag", "a,1,0", "b,2,1", "c,4,0", "d,7,1")) == 4


@pytest.mark.parametrize(
    "years", [[1945, 1970], [1945], [1932, 1945, 2005], [1998, 2001], [2026, 2029, 2033, 2036]]
)
def test_short_years_are_past_unless_they_run_on_from_the_present(years):
    short = pd.to_datetime(pd.Series([f"{year % 100:02}" for year in years]), format="%y")
    assert [date.year for date in _in_their_century(short, 2027).to_pylist()] == years


def test_births_of_one_century_stay_together(read):
    assert read("born", "1/31/45", "3/15/70")["born"].dt.year.tolist() == [1945, 1970]


def test_dates_with_offsets_keep_a_zone(read):
    found = read("t", "2024-01-15 10:00+00:00", "2024-07-15 10:00+01:00")["t"]
    assert found.tolist() == list(pd.to_datetime(["2024-01-15 10:00Z", "2024-07-15 09:00Z"]))
    assert found[0].utcoffset() == timedelta(hours=1)


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())]
)
def test_a_formula_in_an_arrow_column_is_written_as_text(tmp_path, kind):
    cells = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(["=1+1", None, "a"]).cast(kind)))
    write_table(pd.DataFrame({"text": cells, "n": [1, 2, 3]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == ["text,n", "'=1+1,1", ",2", "a,3"]
