"""Tables as people save them. All files here are synthetic."""

import bz2
import datetime
import gzip
import io
import os
import re
import stat
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clop import *

CLEAN = "id,MARCH1,NA,dose,class\np1,1.5,2,10,ill\np2,-0.25,,20,well\np3,3,4,5,ill\np4,1e-3,6,7,well\n"
X = np.array([[1.5, 2, 10], [-0.25, np.nan, 20], [3, 4, 5], [1e-3, 6, 7]])
LABELS, NAMES = ["ill", "well"] * 2, ["MARCH1", "NA", "dose"]


def assert_clean(d):
    np.testing.assert_array_equal(d.X, X)
    assert (d.Y.tolist(), d.feature_names, d.sample_names) == (LABELS, NAMES, ["p1", "p2", "p3", "p4"])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",,", ",NA,").replace(",", "   "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").strip(),
        "Trial 7, second arm\n\n" + CLEAN,
        "Trial 7,,,,\n,,,,\n# exported\n" + CLEAN,
        CLEAN.replace("\np3", "\n\n,,,,\n  \np3") + "\n\n",
        CLEAN.replace(",", " , ").replace("\n", " \n "),
        CLEAN.replace("class", "CLASS"),
        CLEAN.replace(",,", ",?,"),
        CLEAN.replace(",,", ",n/a,"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("1.5", "'1.5'").replace("ill", "'ill'"),
        CLEAN.replace(",ill", ', "ill"'),
        CLEAN.replace(",,", ",Na,"),
        CLEAN.replace("id,", ","),
        CLEAN.replace("id,", ""),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
    ],
)
def test_the_same_table_however_it_was_saved(load, text):
    assert_clean(load(text, "class"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace(",10,", ',"1,234",'), r"line 2, column 4 \('dose'\).*ambiguous"),
        (CLEAN.replace(",", ";").replace("1.5", "1,5"), "line 3, column 2.*decimal mark"),
        (CLEAN.replace("7,well", "7,Well"), "line [35], column 5.*differ only by case"),
        (CLEAN.replace("7,well", "7,we ll"), "differ only by case or spaces"),
        (CLEAN.replace("7,well", "7,"), "line 5, column 5.*label is missing"),
        (CLEAN.replace(",20,", ",2O,"), "line 3, column 4.*'2O' is not a number"),
        (CLEAN.replace(",20,", ",inf,"), "line 3, column 4.*infinite"),
        (CLEAN.replace("p3,3,", "p3,3,3,"), "line 4: it has 6 cells"),
        (CLEAN[:-9], "line 5: it has 3 cells"),
        (CLEAN.replace("class", "clas"), "Did you mean 'clas'"),
        (CLEAN.replace("dose", "patient_id"), "column 4.*identifier"),
        (CLEAN.replace("ill", "maladé").encode("cp1252"), "not UTF-8.*encoding="),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace(",10,", ",10%,").replace(",20,", ",20%,").replace(",5,", ",5%,"), "'10%' is not a plain number"),
        (CLEAN.replace("p2", '"p2').replace("p3", 'p3"'), "line 3, column 1.*stray quote"),
        (CLEAN.replace("p2", '"p2'), "line 3.*quote"),
        (CLEAN.replace(",20,", ",#DIV/0!,"), "line 3, column 4.*formula's error"),
        (CLEAN.replace("p1,1.5,2,", "p1,1.5,2,3,4,"), "line 2: it has 7 cells"),
        ("", "empty"),
        ("a,b,class\n", "no examples"),
    ],
)
def test_doubt_gets_a_message(load, text, words):
    with pytest.raises(ClopError, match=words):
        load(text, "class")


def test_options_settle_the_doubt(load):
    text = CLEAN.replace(",10,", ',"1,234",')
    assert load(text, "class", decimal=".").X[0, 2] == 1234
    assert load(CLEAN.replace(",10,", ",1 234.5,"), "class").X[0, 2] == 1234.5
    assert_clean(load(CLEAN.encode("utf-16"), -1, encoding="utf-16"))
    d = load(CLEAN, "class", drop="na", groups="dose", positive="ILL")
    assert d.feature_names == ["MARCH1"] and d.groups.tolist() == [10, 20, 5, 7] and d.y.tolist() == [1, -1, 1, -1]


def test_a_first_example_is_never_a_header(load):
    assert load("1,2,a\n3,4,b\n5,7,a\n6,6,b\n", -1).shape == (4, 2)
    assert load("y,n,a\nn,n,b\ny,y,a\nn,y,b\n", -1).shape == (4, 2)
    for doubtful in ("1,2x,3,0\n3,4,5,1\n5,7,1,0\n", "400,410,class\n3,4,a\n5,7,a\n", "0,1,2\n3,4,1\n5,7,0\n"):
        with pytest.raises(ClopError, match="line 1.*header=True or header=False"):
            load(doubtful, -1)


def test_a_row_count_is_never_a_feature(load):
    rows = "".join(f"{i},{i * i % 7}.5,{i % 2}\n" for i in range(12))
    assert load(",x,y\n" + rows, "y").feature_names == load("Unnamed: 0,x,y\n" + rows, "y").feature_names == ["x"]
    with pytest.raises(ClopError, match="index='n'"):
        load("n,x,y\n" + rows, "y")
    assert load("n,x,y\n" + rows, "y", index=False).shape == (12, 2)


def test_features_in_rows_and_labels_in_a_second_file(load, tmp_path):
    genes = "gene,p1,p2,p3,p4\nMARCH1,1.5,-0.25,3,1e-3\nNA,2,,4,6\ndose,10,20,5,7\n"
    assert_clean(load(genes + "class,ill,well,ill,well\n", "class", features_in="rows"))
    for labels in (
        "who;state\nP4;well\np9;\np2;well\np1;ill\np3;ill\n",
        "ill,p1\nill,p3\nwell,p2\nwell,p4",
        "state\nill\nwell\nill\nwell",
        "ill\nwell\nill\nwell",
    ):
        (tmp_path / "labels.csv").write_text(labels)
        assert_clean(load(genes, labels=tmp_path / "labels.csv", features_in="rows"))
    (tmp_path / "labels.csv").write_text("who,state\np1,ill\np2,well\np3,ill\n")
    with pytest.raises(ClopError, match=r"does not list 1 of.*'p4'.*drop_incomplete=True$"):
        load(genes, labels=tmp_path / "labels.csv", features_in="rows")
    d = load(genes, labels=tmp_path / "labels.csv", features_in="rows", drop_incomplete=True)
    assert d.sample_names == ["p1", "p2", "p3"] and np.array_equal(d.X, X[:3], equal_nan=True)


def test_compressed_files(load, tmp_path):
    assert_clean(load(gzip.compress(CLEAN.encode()), "class", name="t.csv.gz"))
    assert_clean(load(bz2.compress(CLEAN.encode()), "class", name="t.csv.bz2"))
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    assert_clean(load_data(tmp_path / "t.zip", "class"))
    with pytest.raises(ClopError, match="cannot read"):
        load(gzip.compress(CLEAN.encode())[:-12], name="t.csv.gz")


def test_excel(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Trial 7"],
        [],
        ["id", *NAMES, "class"],
        *([f"p{i + 1}", *[x if x == x else "NA" for x in X[i]], LABELS[i]] for i in range(4)),
    ):
        book.active.append(row)
    book.create_sheet("empty")
    book.save(tmp_path / "t.xlsx")
    assert_clean(load_data(tmp_path / "t.xlsx", "class"))
    book.active["B3"] = datetime.date(2001, 3, 1)
    book["empty"].append(["a note"])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(ClopError, match="which sheet"):
        load_data(tmp_path / "t.xlsx", "class")
    with pytest.raises(ClopError, match="column 2.*MARCH1"):
        load_data(tmp_path / "t.xlsx", "class", sheet=0)


def test_results_stay_text(tmp_path):
    trained = train(Ttest("f_max=1"), data(np.nan_to_num(X), LABELS, ["=1+1", "-x", "a,b"]))[1]
    table = get_table(trained)
    assert list(table)[:6] == ["name", "score", "rank", "pval", "fdr", "kept"] and table["kept"].tolist() == [
        True,
        False,
        False,
    ]
    save_table(trained, tmp_path / "t.csv")
    assert [line.split(",")[1] for line in (tmp_path / "t.csv").read_text().split()] == ["name", "'=1+1", '"a', "'-x"]


def table_of(column, rows=24, name="c"):
    return f"x,{name},y\n" + "".join(f"{i * i % 7}.5,{column[i % len(column)]},{'ab'[i % 2]}\n" for i in range(rows))


CODES = [["9007199254740992", "9007199254740993"], ["1.1", "1.10"], ["01", "1"], ["309", "311", "50810A"]]


@pytest.mark.parametrize("codes", CODES)
def test_codes_never_pass_through_a_float(load, codes):
    text = table_of(codes)
    assert load(text, "y", categorical="c").columns.levels == {1: tuple(sorted(codes))}
    assert list(map(str, load(text, "y", groups="c").groups[: len(codes)])) == codes
    assert list(map(str, load(text, "c", drop="y").Y[: len(codes)])) == codes
    assert load(text, "y", covariates="c", categorical="c").covariates["c"].tolist()[: len(codes)] == codes
    frame = pd.read_csv(io.StringIO(text), dtype={"c": str})
    assert data(frame[["x", "c"]]).columns.levels == {1: tuple(sorted(codes))}


def test_codes_that_are_one_number_get_a_warning(load):
    text = table_of(["1.1", "1.2", "NA", "1.10", "2"])
    late = table_of(["1.1", "2"] * 50 + ["1.10"] * 2, rows=102)
    for codes in (text, text.replace(",", ";").replace(".", ","), text.replace(",", " , "), late):
        with pytest.warns(ClopWarning, match=r"line (5|102), column 2 \('c'\): '1.10' and '1.1'.*categorical"):
            assert not load(codes, "y").columns.levels


@pytest.mark.parametrize(
    "column",
    [
        ["1", "1.0", "1.00", "2.5"],
        ["0.50", "1.25", "1.10"],
        ["1.1", "2.5"] * 29 + ["1.10", "2.5"],
        ["1.1", "1.10", *(f"{i}.25" for i in range(28))],
    ],
)
def test_measurements_with_uneven_zeros_are_numbers(load, column):
    assert load(table_of(column, rows=60), "y").X[: len(column), 1].tolist() == list(map(float, column))


def test_padded_numbers_are_codes_unless_they_are_said_not_to_be(load):
    assert load(table_of(["01", "02", "10"]), "y").columns.levels == {1: ("01", "02", "10")}
    assert load(table_of(["01", "02", "10"]), "y", index=False).X[:3, 1].tolist() == [1, 2, 10]
    assert load(table_of(["007.5", "010.0"]), "y").X[:2, 1].tolist() == [7.5, 10]
    with pytest.raises(ClopError, match="many different numbers as text, and also '<1'"):
        data(pd.DataFrame({"dose": [*map(str, np.arange(20) / 7), "<1"]}))


def test_a_column_is_typed_as_a_whole(load):
    d = load(table_of(["1", "2", "NA"] * 30_000 + ["x"], rows=90_001), "y", categorical="c")
    assert d.columns.levels == {1: ("1", "2", "x")}
    assert load(table_of(["True", "FALSE", ""]), "y").X[:2, 1].tolist() == [1, 0]


def test_nothing_goes_missing_in_silence(load):
    assert load(table_of(["Na", "K", "Ca"]), "y").columns.levels == {1: ("Ca", "K", "Na")}
    assert load(table_of([3, 1, 4], name="index"), "y").feature_names == ["x", "index"]
    assert load(table_of(range(24), name="index"), "y").feature_names == ["x"]
    for suspect in (table_of([7 * i % 24 for i in range(24)], name="index"), table_of([i + i // 5 for i in range(24)])):
        with pytest.raises(ClopError, match="identifier.*index=False if it is a feature"):
            load(suspect, "y")
        assert load(suspect, "y", index=False).shape == (24, 2)
    assert load("p1,,,,a\np2,1.5,2,3,b\np3,2,4.5,1,a\np4,1,2,2,b\n", -1).shape == (4, 3)
    assert load(table_of(['"one, and\ntwo"', "three"]), "y").columns.levels == {1: ("one, and\ntwo", "three")}


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", '"%B %d, %Y"', "%Y-%m-%dT%H:%M:%SZ"]
)
def test_dates_are_days(load, form):
    days = 19_000 + np.arange(60) * 37 % 60
    text = table_of(pd.to_datetime(days, unit="D").strftime(form), 60)
    assert load(text, "y").X[:, 1].tolist() == load(text, "y", covariates="c").covariates["c"].tolist() == days.tolist()
    assert len(load(text, "y", categorical="c").columns.levels[1]) == 60


def test_dates_in_doubt(load):
    for dates, words in (
        (["01/02/2024", "03/04/2024"], "day or the month first"),
        (["2024-02-30", "2024-02-01"], "calendar"),
    ):
        with pytest.raises(ClopError, match=f"line 2, column 2.*{words}"):
            load(table_of(dates), "y")


def test_examples_can_be_left_out(load):
    text = "id,x,age,y\np1,1.5,30,a\np2,2,,b\np3,4,50,c\np4,3,20,b\n\nMean,see above,,\n"
    with pytest.raises(ClopError, match="line 7.*label is missing.*drop_incomplete=True"):
        load(text, "y")
    assert load(text, "y", drop_incomplete=True).sample_names == ["p1", "p2", "p3", "p4"]
    assert load(text, "y", covariates="age", drop_incomplete=True).sample_names == ["p1", "p3", "p4"]
    assert load(text, "y", covariates="age", classes=["A", "c"]).Y.tolist() == ["a", "c"]
    with pytest.raises(ClopError, match="no class 'd'.*'a', 'b', 'c'"):
        load(text, "y", classes=["a", "d"])


def test_roles_may_come_from_either_file(load, write):
    labels = write("labels.csv", "who,state,site\np4,well,B\np3,ill,B\np2,well,A\np1,ill,A\n")
    d = load(CLEAN, "state", labels=labels, covariates=["site", "dose"], drop="class")
    assert d.covariates.to_dict("list") == {"site": list("AABB"), "dose": [10, 20, 5, 7]} and d.Y.tolist() == LABELS


def test_a_spreadsheets_errors_and_dates(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["x", "seen", "y"],
        [1.5, datetime.date(1970, 1, 3), "a"],
        ["#N/A", datetime.datetime(1970, 1, 1, 12), "b"],
    ):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    np.testing.assert_array_equal(load_data(tmp_path / "t.xlsx", "y").X, [[1.5, 2], [np.nan, 0.5]])
    book.active["A3"] = "#DIV/0!"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(ClopError, match="line 3, column 1.*'#DIV/0!'"):
        load_data(tmp_path / "t.xlsx", "y")


SHEETS = Path(__file__).parent / "sheets"
FORMULA_ERRORS = {"divided": "#DIV/0!", "added": "#VALUE!", "called": "#NAME?", "linked": "#REF!"}


@pytest.mark.parametrize("ending", ["csv", "xlsx", "xls", "xlsb", "ods"])
def test_a_formulas_error_is_the_same_in_every_format(ending):
    """One table of formulas as LibreOffice saves it. The .xlsb is from SheetJS, with its errors recoded as formulas."""
    path = SHEETS / f"errors.{ending}"
    d = load_data(path, "y", drop=list(FORMULA_ERRORS))
    np.testing.assert_array_equal(d.X, [[1.5, 2.5], [np.nan, np.nan], [0.5, 4]])
    for j, (name, error) in enumerate(FORMULA_ERRORS.items()):
        with pytest.raises(ClopError, match=f"line 3, column {j + 3}.*'{re.escape(error)}' is a formula's error"):
            load_data(path, "y", drop=list(FORMULA_ERRORS.keys() - {name}))


@pytest.mark.parametrize("error", ["#NUM!", "#SPILL!", "#BUSY!", "Err:502", "#WERT!", "#¡DIV/0!", "#ССЫЛКА!"])
def test_a_formulas_error_is_no_category_class_or_group(load, error):
    text = table_of(["left", "right", error])
    for roles in ({"target": "y"}, {"target": "c"}, {"target": "y", "groups": "c"}, {"covariates": "c"}):
        for categorical in ((), "c"):
            with pytest.raises(ClopError, match="line 4, column 2.*formula's error"):
                load(text, **roles, categorical=categorical)
    assert load(table_of(["#1", "#2?", "#yes!"]), "y").columns.levels == {1: ("#1", "#2?", "#yes!")}


@pytest.mark.parametrize("options", [{}, {"index": 0}, {"features_in": "rows"}])
@pytest.mark.parametrize(("name", "place"), [("p2", "line 3, column 1"), ("dose", "line 1, column 3")])
def test_a_formulas_error_is_no_name(load, options, name, place):
    with pytest.raises(ClopError, match=f"{place}.*'#DIV/0!' is a formula's error"):
        load("id,x,dose\np1,1.5,2\np2,2.5,3\np3,0.5,1\n".replace(name, "#DIV/0!"), **options)


def test_a_formulas_error_in_a_row_of_classes_or_a_file_of_labels(load, write):
    with pytest.raises(ClopError, match="line 3, column 3.*formula's error"):
        load("id,a,b\nx,1.5,2\ny,u,#REF!\n", "y", features_in="rows", categorical="y")
    labels = write("labels.csv", "id,state\np1,ill\n#REF!,well\np3,ill\np4,well\n")
    with pytest.raises(ClopError, match="labels.csv, line 3.*formula's error"):
        load(CLEAN, "state", labels=labels, drop="class", drop_incomplete=True)


@pytest.mark.parametrize("gap", ["#N/A", "#NV", "#N/D", "#Н/Д", "#SAKNAS!"])  # noqa: RUF001
def test_not_available_is_missing_in_any_language(load, gap):
    text = table_of(["left", "right", gap])
    assert load(text, "y").columns.levels == {1: ("left", "right")}
    assert {*load(text, "c", drop_incomplete=True).Y} == {"left", "right"}
    assert np.isnan(load(table_of(["1.5", "2.5", gap]), "y").X[2, 1])


def test_a_library_that_hides_formulas_errors_is_refused(monkeypatch):
    monkeypatch.delattr("python_calamine.CellError")
    with pytest.raises(ClopError, match="newer python-calamine"):
        load_data(SHEETS / "errors.xls")


@given(st.lists(st.floats(allow_infinity=False), min_size=6, max_size=6), st.sampled_from(",;\t| "), st.booleans())
def test_every_number_is_read_exactly(numbers, separator, has_decimal_comma):
    X = np.array([*numbers, 0.25, 0.5]).reshape(4, 2)
    decimal = "," if has_decimal_comma and separator != "," else "."
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(X, columns=["u", "v"]).to_csv(
            f"{folder}/t.csv", sep=separator, decimal=decimal, na_rep="NA", index=False
        )
        np.testing.assert_array_equal(load_data(Path(folder, "t.csv")).X, X)


def test_writing_keeps_permissions_and_pipes(tmp_path):
    table, path, pipe = pd.DataFrame({"a": [1]}), tmp_path / "t.csv", tmp_path / "pipe"
    path.touch()
    for mode in (0o600, 0o664):
        path.chmod(mode)
        save_table(table, path)
        assert stat.S_IMODE(path.stat().st_mode) == mode
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    save_table(table, pipe)
    assert os.read(reader, 99) == b"a\n1\n" and pipe.is_fifo() and len(list(tmp_path.iterdir())) == 2
    os.close(reader)


def test_labels_are_joined_by_the_right_column(load, write):
    table = "id,x,y\n1,0.5,a\n2,2.5,b\n3,1.5,c\n4,0.25,d\n"
    d = load(table, "y", labels=write("l.csv", '"","id","y"\n"1",4,"d"\n"2",3,"c"\n"3",2,"b"\n"4",1,"a"\n'))
    assert d.Y.tolist() == list("abcd") and d.feature_names == ["x"]
    assert load("0.5\n2.5\n1.5\n", labels=write("l.txt", "not sick\nvery sick\nnot sick\n")).Y[1] == "very sick"
    assert load("0.5\n2.5\n1.5\n", "y", labels=write("l.csv", "y,age\na,30\nb,52\na,41\n")).Y.tolist() == list("aba")


def test_no_name_row_or_year_shifts(load):
    as_r_writes_it = "a\tb\n" + "".join(f"r{i}\t{i * i % 7}.5\t{'1' * (i > 50)}\n" for i in range(60))
    assert load(as_r_writes_it).feature_names == ["a", "b"]
    assert len(load(",,,,a\n1.5,2,3,4,b\n2,4.5,1,0,a\n1,2,2,7,b\n", -1)) == 4
    assert load(table_of(["1970-02", "1970-01"]), "y").X[:2, 1].tolist() == [31, 0]
    assert load("t,y\n" + "".join(f"{20 * i},{i % 2}\n" for i in range(12)), "y").shape == (12, 1)
    for dates in (["25/03/45", "25/03/85"], ["24-03-10", "24-03-11"]):
        with pytest.raises(ClopError, match="years are not clear"):
            load(table_of(dates), "y")


def test_a_formula_that_was_never_worked_out_is_refused(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    for row in (["a", "y", "b"], [1, "u", "=A2*2"], [5, "v", "=A3*2"], [2, "u", "=A4*2"]):
        book.active.append(row)
    book.save(tmp_path / "formulas.xlsx")
    with pytest.raises(ClopError, match="cell C2 has no saved value"):
        load_data(tmp_path / "formulas.xlsx", "y")
