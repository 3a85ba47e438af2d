"""Tables as people save them. All files here are synthetic."""

import bz2
import datetime
import gzip
import zipfile

import numpy as np
import openpyxl
import pytest
from scipy import io as scipy_io
from scipy import sparse
from synthetic import values

from clop import *

CLEAN = "id,MARCH1,NA,dose,class\np1,1.5,2,10,ill\np2,-0.25,,20,well\np3,3,4,5,ill\np4,1e-3,6,7,well\n"
X = np.array([[1.5, 2, 10], [-0.25, np.nan, 20], [3, 4, 5], [1e-3, 6, 7]])
LABELS, NAMES = ["ill", "well"] * 2, ["MARCH1", "NA", "dose"]


@pytest.fixture
def load(tmp_path):
    def load(content, *target, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_data(tmp_path / name, *target, **options)

    return load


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
    with pytest.raises(ClopError, match="'p4'.* 0 times"):
        load(genes, labels=tmp_path / "labels.csv", features_in="rows")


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


def test_arff(load):
    head = (
        "% note\n@RELATION r\n@attribute 'a b' real\n@attribute 'a b' numeric\n@attribute c "
        "{x,'y z'}\n@attribute class {no,yes}\n@data\n"
    )
    for body in ("1,0,x,no\n% note\n?,2,'y z',yes\n0,0,x,yes\n", "{0 1}\n{0 ?, 1 2, 2 'y z', 3 yes}\n{3 yes}\n"):
        d = load(head + body, name="t.arff")
        np.testing.assert_array_equal(values(d), [[1, 0, 0], [np.nan, 2, 1], [0, 0, 0]])
        assert (d.feature_names, d.Y.tolist(), d.columns.levels) == (
            ["a b", "a b", "c"],
            ["no", "yes", "yes"],
            {2: ("x", "y z")},
        )


def test_libsvm(load):
    d = load("+1 1:0.5 3:2 # note\n\n-1\n-1 2:1\n", name="heart", width=4)
    assert values(d).tolist() == [[0.5, 0, 2, 0], [0, 0, 0, 0], [0, 1, 0, 0]] and d.Y.tolist() == [1, -1, -1]
    assert values(load("1 0:7 1:1\n2 1:2\n", name="t.txt")).tolist() == [[7, 1], [0, 2]]


def test_matlab_and_numpy(tmp_path):
    M, y = np.nan_to_num(X), np.array([1, 2, 1, 2])
    scipy_io.savemat(tmp_path / "t.mat", {"X": sparse.csc_array(M), "Y": y[:, None].astype(np.uint8)})
    np.savez(tmp_path / "t.npz", X=M, y=y, feature_names=NAMES)
    np.save(tmp_path / "t.npy", np.column_stack([M, y]))
    for d in (load_data(tmp_path / "t.mat"), load_data(tmp_path / "t.npz"), load_data(tmp_path / "t.npy", -1)):
        assert np.array_equal(values(d), M) and d.Y.tolist() == y.tolist()
    np.savez(tmp_path / "t.npz", X=np.array([[{}]]))
    with pytest.raises(ClopError, match="pickle"):
        load_data(tmp_path / "t.npz")


def test_results_stay_text(tmp_path):
    trained = train(Ttest("f_max=1"), data(np.nan_to_num(X), LABELS, ["=1+1", "-x", "a,b"]))[1]
    table = get_table(trained)
    assert list(table) == ["name", "score", "rank", "pval", "fdr", "kept"] and table["kept"].tolist() == [
        True,
        False,
        False,
    ]
    save_table(trained, tmp_path / "t.csv")
    assert [line.split(",")[1] for line in (tmp_path / "t.csv").read_text().split()] == ["name", "'=1+1", '"a', "'-x"]
