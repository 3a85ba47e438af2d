"""Formats that declare what they hold, on synthetic files and on published ones."""

import gzip
import tempfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import ARFF_HEAD, FILES, GENES, OTHERS, SAMPLES, STATES, X, by_gene, lines
from scipy import io as scipy_io
from scipy import sparse
from synthetic import values

from clop import *

M = np.nan_to_num(X)
GCT = "#1.2\t\t\t\t\t\n3\t4\t\t\t\t\n" + lines([["Name", "Description", *SAMPLES]]) + by_gene("A")


def assert_study(d, expected=X):
    np.testing.assert_array_equal(values(d), expected)
    assert (d.feature_names, d.sample_names, d.Y.tolist()) == (GENES, SAMPLES, STATES)


@pytest.mark.parametrize("name", FILES)
def test_one_study_in_every_format(load, name):
    assert_study(load(FILES[name], "state", name=name))
    assert_study(load(gzip.compress(FILES[name].replace("\n", "\r\n").encode()), "STATE", name="download.gz"))
    d = load(FILES[name], name=name)
    if name.endswith(("arff", "tab")):
        assert_study(d)
    elif name != "t.csv":
        assert d.Y is None and d.annotations["state"].tolist() == STATES


def test_annotations_take_any_role(load):
    d = load(FILES["series_matrix.txt"], "state", name="s.txt", covariates="age", drop_incomplete=True, drop="GSM1")
    assert d.covariates["age"].to_dict() == {"GSM2": 3, "GSM3": 4}
    assert load(FILES["gds.soft"], name="t.soft", index="identifier", groups="state").feature_names == ["A"] * 3
    with pytest.raises(ClopError, match="no 'stat'. Did you mean 'state'"):
        load(FILES["t.gct"], "stat", name="t.gct")


@pytest.mark.parametrize("labels", ["ill well ill well", "0 1 0 1", "1 2 1 2", "x\ty\nx y"])
def test_gct_with_its_classes(load, write, labels):
    assert_study(load(GCT, name="t.gct", labels=write("t.cls", f"4 2 1\n#ill well\n{labels}\n")))


def test_cls_by_number_and_with_profiles(load, write):
    assert load(GCT, name="t.gct", labels=write("t.cls", "4 2 1\n# a b\n1 1 0 0")).Y.tolist() == list("bbaa")
    profiles = write("t.cls", "#numeric\n#dose\n1.5 2 3 4\n#time\n0 1\n2 3.5\n")
    assert load(GCT, "time", name="t.gct", labels=profiles).Y.tolist() == [0, 1, 2, 3.5]


def arff(kind, rows):
    return f"@relation r\n@attribute x numeric\n@attribute y {kind}\n@data\n" + rows


@pytest.mark.parametrize(
    ("kind", "rows", "labels"),
    [
        ("{'?',NA}", "1,'?'\n2,NA\n", ["?", "NA"]),
        ("{had,hAd}", "1,had % a note, 'here\n2 hAd,\n", ["had", "hAd"]),
        ("{\"it's\", 'a, b%'}", "1,\"it's\",{2}\n'2','a, b%',{2}\n", ["it's", "a, b%"]),
        (r"{'a\'b',c}", "1,'a\\'b'\n2,c\n", ["a'b", "c"]),
        ("{01,1}", "1,01\n2,1\n", ["01", "1"]),
        ("{3,7}", "1,3\n2,7\n", [3, 7]),
    ],
)
def test_arff_values_are_as_declared(load, kind, rows, labels):
    d = load(arff(kind, rows), name="t.arff")
    assert d.X.tolist() == [[1], [2]] and d.Y.tolist() == labels and d.target.kind == "two"


def test_arff_types_are_as_declared(load):
    assert load(arff("integer", "1,0\n2,1\n3,0\n4,1\n"), name="t.arff").target.kind == "real"
    assert load(arff("integer", "1,0\n2,1\n3,0\n4,1\n"), name="t.arff", task="classification").target.kind == "two"
    assert load(arff("{1.5,2.5,4}", "1,1.5\n2,2.5\n3,4\n"), name="t.arff").target.kind == "many"
    assert load(arff("{a,b}", "1,?\n2,?\n"), name="t.arff").Y is None
    for kind, first in (("date", "1970-01-03T00:00:00"), ("date 'dd/MM/yyyy HH:mm'", "'03/01/1970 00:00'")):
        np.testing.assert_array_equal(load(arff(kind, f"1,{first}\n2.5,?\n"), "x", name="t.arff").X[:, 0], [2, np.nan])
    repeated = (
        "@relation r\n@attribute 'a b' real\n" + "@attribute 'a b' {x,'y z'}\n@attribute y real\n@data\n1,'y z',2\n"
    )
    d = load(repeated, name="t.arff")
    assert d.feature_names == ["a b", "a b"] and d.columns.levels == {1: ("x", "y z")}


def test_libsvm(load):
    d = load(OTHERS["t.svm"], name="heart", width=4)
    assert values(d).tolist() == [[0.5, 0, 2, 0], [0, 0, 0, 0], [0, 1, 0, 0]] and d.Y.tolist() == [1, -1, -1]
    assert values(load("1 0:7 1:1\n2 1:2\n", name="t.txt")).tolist() == [[7, 1], [0, 2]]
    assert load("1 qid:3 1:7\n2 qid:4 1:2\n", name="t.txt", groups="qid", first_index=0).groups.tolist() == [3, 4]


def test_matlab_and_numpy(tmp_path):
    y = np.array([1, 2, 1, 2])
    scipy_io.savemat(tmp_path / "t.mat", {"X": sparse.csc_array(M), "Y": y[:, None].astype(np.uint8), "age": y + 0.5})
    np.savez(tmp_path / "t.npz", X=M, y=y, feature_names=GENES, groups=["01", "1", "01", "1"])
    np.save(tmp_path / "t.npy", np.column_stack([M, y]))
    for d in (load_data(tmp_path / "t.mat"), load_data(tmp_path / "t.npz"), load_data(tmp_path / "t.npy", -1)):
        assert np.array_equal(values(d), M) and d.Y.tolist() == y.tolist()
    assert load_data(tmp_path / "t.npz").groups.tolist() == ["01", "1", "01", "1"]
    assert load_data(tmp_path / "t.mat", covariates="age").covariates["age"].tolist() == [1.5, 2.5, 1.5, 2.5]
    np.savez(tmp_path / "t.npz", X=np.array([[{}]]))
    with pytest.raises(ClopError, match="pickle"):
        load_data(tmp_path / "t.npz")


@pytest.mark.parametrize("is_sparse", [False, True])
def test_matlab_v73(tmp_path, is_sparse):
    with h5py.File(tmp_path / "t.mat", "w", userblock_size=512) as file:
        if is_sparse:
            columns, group = sparse.csc_array(M), file.create_group("X")
            group.update(data=columns.data, ir=columns.indices.astype("u8"), jc=columns.indptr.astype("u8"))
            group.attrs["MATLAB_sparse"] = np.uint64(4)
        else:
            file["X"] = M.T
        for name, words in (("Y", STATES), ("feature_names", GENES), ("sample_names", SAMPLES)):
            cells = [
                file.create_dataset(f"#refs#/{name}{i}", data=[[ord(c)] for c in w], dtype="u2")
                for i, w in enumerate(words)
            ]
            file.create_dataset(name, data=[[cell.ref for cell in cells]], dtype=h5py.ref_dtype)
            for item, kind in ((file[name], b"cell"), *((cell, b"char") for cell in cells)):
                item.attrs["MATLAB_class"] = np.bytes_(kind)
    with (tmp_path / "t.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    assert_study(load_data(tmp_path / "t.mat"), M)


@pytest.mark.parametrize(("prefix", "genes", "end"), [("", "genes", ""), ("GSM1_", "features", ".gz")])
def test_10x(tmp_path, write, prefix, genes, end):
    scipy_io.mmwrite(tmp_path / "m.mtx", sparse.coo_array(M.T))
    assert np.array_equal(values(load_data(tmp_path / "m.mtx", features_in="rows")), M)
    texts = {"matrix.mtx": (tmp_path / "m.mtx").read_text(), "barcodes.tsv": "\n".join(SAMPLES)}
    for name, text in (texts | {f"{genes}.tsv": lines([f"E{i}", gene] for i, gene in enumerate(GENES))}).items():
        write(prefix + name + end, gzip.compress(text.encode()) if end else text)
    labels = write("cells.csv", lines(zip(SAMPLES[::-1], STATES[::-1], strict=True), ","))
    for path in (tmp_path, tmp_path / f"{prefix}matrix.mtx{end}"):
        assert_study(load_data(path, labels=labels), M)
    assert load_data(tmp_path, index="id").feature_names == ["E0", "E1", "E2"]


def test_parquet(tmp_path):
    frame = pd.DataFrame(X, SAMPLES, GENES).assign(state=STATES, patient=2**60 + np.arange(4) // 2)
    frame.to_parquet(tmp_path / "t.parquet")
    assert_study(d := load_data(tmp_path / "t.parquet", "state", groups="patient"))
    assert len(set(d.groups)) == 2
    typed = {
        "zip": ["01", "1"] * 2,
        "dose": pd.Categorical([1, 2, 2, 1]),
        "seen": pd.to_datetime([5, 1, 2, None], unit="D"),
    }
    pd.DataFrame(typed).to_parquet(tmp_path / "t.parquet")
    d = load_data(tmp_path / "t.parquet")
    assert d.columns.levels == {0: ("01", "1"), 1: None} and d.X[:3, 2].tolist() == [5, 1, 2]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.rds", gzip.compress(b"X\n\0\0\0\3"), "R data file.*CSV"),
        ("t.mat", gzip.compress(b"# Created by Octave 5"), "Octave"),
        ("t.csv", "<!DOCTYPE html><html>", "HTML"),
        ("t.csv", b"\x89HDF\r\n\x1a\n", "HDF5"),
        ("t.bin", b"\x80\x04\x95", "pickle"),
        ("t.parquet", b"PAR1\x15\x04" * 9, "as a Parquet file"),
        ("t.cls", OTHERS["t.cls"], "only labels; give it as labels="),
        ("t.gct", GCT[:-20], "line 6|declares 3"),
        ("t.txt", FILES["series_matrix.txt"][:-30], "truncated"),
        ("t.arff", ARFF_HEAD + "a,1,2,3,sick\n", "line 9, 'state': 'sick' is not one of"),
        ("t.arff", ARFF_HEAD + "a,1,,3,ill\n", "line 9: it has 4 values"),
        ("t.mtx", OTHERS["t.mtx"][:-1] + "/2", "among its numbers"),
        ("t.mtx", OTHERS["t.mtx"][:-7], "MatrixMarket"),
        ("t.mtx", OTHERS["t.mtx"].replace("3 2 3", "3 2 3000000000"), "truncated"),
    ],
)
def test_a_refusal_names_the_format_or_the_fault(load, name, content, words):
    with pytest.raises(ClopError, match=words):
        load(content, name=name)


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("t.arff", {"sep": ";"}),
        ("t.arff", {"features_in": "rows"}),
        ("t.gct", {"features_in": "columns"}),
        ("t.csv", {"sheet": 1}),
        ("t.csv", {"width": 9}),
        ("t.svm", {"header": False}),
        ("t.svm", {"target": 0}),
        ("t.tab", {"layer": "raw"}),
    ],
)
def test_an_option_that_would_be_ignored_is_an_error(load, name, option):
    with pytest.raises(ClopError, match=f"{next(iter(option))}=.* has no use"):
        load((FILES | OTHERS)[name], name=name, **option)


PIECES = st.sampled_from([*"\n\t ,;'\"{}%#!^=:?.-019e", "", "\n\n", "NA", "date", "99999999999", "1/2/20", "é"])


@pytest.mark.filterwarnings("ignore::clop.core.errors.ClopWarning")
@pytest.mark.parametrize("name", FILES | OTHERS)
@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 6), PIECES), min_size=1, max_size=4))
def test_a_damaged_file_loads_or_gets_a_clear_error(name, edits):
    text = (FILES | OTHERS)[name]
    for place, length, piece in edits:
        start = place * len(text) // 1000
        text = text[:start] + piece + text[start + length :]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text(text, encoding="utf-8")
        Path(folder, "whole.gct").write_text(GCT)
        path, labels = (
            (Path(folder, "whole.gct"), Path(folder, name)) if name == "t.cls" else (Path(folder, name), None)
        )
        try:
            assert min(load_data(path, labels=labels).shape) > 0
        except ClopError as error:
            assert folder in str(error)


def test_the_published_studies_equal_an_independent_reading(real_data):
    def same(d, frame):
        np.testing.assert_allclose(d.X, frame.to_numpy(float), rtol=1e-12)
        assert (d.sample_names, d.feature_names) == (list(map(str, frame.index)), list(map(str, frame.columns)))

    def read(name, **options):
        return pd.read_csv(folder / name, index_col=0, **options)

    folder = real_data / "studies"
    d = load_data(folder / "GSE42872_series_matrix.txt.gz", "description")
    same(d, read("GSE42872_series_matrix.txt.gz", sep="\t", comment="!").T)
    assert d.rows.sizes.tolist() == [3, 3] and set(d.annotations["cell line"]) == {"A375"}
    d = load_data(folder / "Leukemia_hgu95av2.gct.gz", labels=folder / "Leukemia.cls")
    same(d, read("Leukemia_hgu95av2.gct.gz", sep="\t", skiprows=2).drop(columns="Description").T)
    assert d.Y.tolist() == [name[:3] for name in d.sample_names]
    d = load_data(
        folder / "airway_rawcounts.csv",
        "dex",
        labels=folder / "airway_metadata.csv",
        features_in="rows",
        groups="celltype",
    )
    same(d, read("airway_rawcounts.csv").T)
    assert d.groups.tolist() == read("airway_metadata.csv")["celltype"].tolist()
    same(load_data(folder / "airway_limma.csv.gz"), read("airway_limma.csv.gz"))
    same(load_data(folder / "ovarian_mirna.txt.gz", features_in="rows"), read("ovarian_mirna.txt.gz", sep="\t").T)
    others = ["Treatment", "Behavior", "class", "label"]
    same(
        load_data(folder / "Data_Cortex_Nuclear.csv", "Genotype", drop=others),
        read("Data_Cortex_Nuclear.csv").filter(like="_N"),
    )
    design = {"groups": "subject", "covariates": "age", "classes": ["CD", "nonIBD"], "drop_incomplete": True}
    d = load_data(folder / "HMP2_taxonomy.tsv", "diagnosis", labels=folder / "HMP2_metadata.tsv", **design)
    known = read("HMP2_metadata.tsv", sep="\t").query("diagnosis != 'UC' and age == age")
    species = read("HMP2_taxonomy.tsv", sep="\t")
    same(d, species[species.index.isin(known.index)])
    assert d.covariates["age"].to_dict() == known["age"].to_dict()


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "Trial 7\n\n" + text.replace("\nmeta", "\n\t\t\t\t\n \nmeta"),
        lambda text: text.replace("\t", ";").replace("state", '"state"'),
        lambda text: text.replace("\n", "\t\n"),
    ],
)
def test_an_orange_table_however_it_was_saved(load, change):
    assert_study(load(change(FILES["t.tab"]), name="t.txt"))
    assert load("u\tv\nc\td\n\n1\t2\n2\t3\n", name="t.tab").columns.levels == {1: ("2", "3")}
    assert load("u,v\nc,d\nc,c\nd,c\n", header=True).shape == (3, 2)


@pytest.fixture
def save_rows(write, tmp_path):
    def save(name, rows):
        if not name.endswith(".xlsx"):
            return write(name, "".join(("\t" if name.endswith(".tab") else ",").join(row) + "\n" for row in rows))
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / name)
        return tmp_path / name

    return save


SHORT_ROWS = [["p", "1.5", "2", "3"], ["q", "2.5"], ["p", "", "4"], ["q", "0.5"], ["q", "1"], ["p"]]


@pytest.mark.parametrize("name", ["t.tab", "t.csv", "t.xlsx"])
@pytest.mark.parametrize(
    ("types", "flags"),
    [
        (["d", "c", "c", "c"], ["class"]),
        (["p q", "c"], ["c"]),
        (["d"], ["class a=1"]),
        (["d", "continuous"], []),
        ([], ["class"]),
    ],
)
def test_orange_rows_may_leave_off_their_last_cells(save_rows, name, types, flags):
    path = save_rows(name, [["y", "u", "v", "w"], types, flags, *SHORT_ROWS])
    d, gap = load_data(path, None if flags else "y"), np.nan
    expected = [[1.5, 2.5, gap, 0.5, 1, gap], [2, gap, 4, gap, gap, gap], [3, gap, gap, gap, gap, gap]]
    np.testing.assert_array_equal(d.X.T, expected)
    assert (d.feature_names, d.Y.tolist()) == (list("uvw"), list("pqpqqp"))


def test_short_orange_rows_hide_no_damage(load):
    head = "y\tu\tv\nd\tc\td\nclass\n"
    assert load(head + 'p\t1\t"a\tb"\nq\t2\np\t3', name="t.tab").columns.levels == {1: ("a\tb",)}
    for rows, words in (
        ("p\t1\ta\nq\t2", "line 5: it has 2 cells.*cut short"),
        ("p\t1\nq\t2\ta\tb\np\t3\n", "line 5: it has 4 cells"),
        ('p\t1\nq\t"2\np\t3\n', "line 5.*quote"),
    ):
        with pytest.raises(ClopError, match=words):
            load(head + rows, name="t.tab")


@pytest.mark.parametrize("source", ["t.tab", "prefixed.tab"])
def test_an_orange_table_in_a_spreadsheet(load, save_rows, source):
    rows = [line.split("\t") for line in FILES[source].splitlines()]
    path = save_rows("t.xlsx", [["Trial 7"], [], *rows])
    assert_study(load_data(path, sheet=0))
    assert_study(load(GCT, "state", name="t.gct", labels=path))
    with pytest.raises(ClopError, match="an Orange table, for which decimal=',' has no use"):
        load_data(path, decimal=",")
    with pytest.raises(ClopError, match="no examples"):
        load_data(save_rows("t.xlsx", rows[: -len(SAMPLES)]))


@pytest.mark.parametrize("name", ["t.tab", "t.csv", "t.xlsx"])
def test_formulas_errors_in_an_orange_table(save_rows, name):
    def table(category="u", label="x", heading="g"):
        head = [["a", heading, "c"], ["c", "d", "d"], ["", "", "class"]]
        return save_rows(name, [*head, ["1", "u", "x"], ["2", "v", "y"], ["3", category, label]])

    for cell in ("category", "label", "heading"):
        with pytest.raises(ClopError, match="column [23].*'#REF!' is a formula's error"):
            load_data(table(**{cell: "#REF!"}))
    assert load_data(table(category="#REF!"), drop="g").feature_names == ["a"]
    for gap in ("#N/A", "#NV"):
        d = load_data(table(category=gap))
        assert d.columns.levels == {1: ("u", "v")} and np.isnan(d.X[2, 1])
        assert load_data(table(label=gap), drop_incomplete=True).Y.tolist() == ["x", "y"]


def test_a_formulas_error_names_no_gene(load):
    for word, options in ((GENES[0], {}), ("A", {"index": "Description"})):
        text = GCT.replace(f"{word}\t", "#NAME?\t", 1)
        with pytest.raises(ClopError, match="formula's error"):
            load(text, name="t.gct", **options)
    assert load(text, name="t.gct").shape == (4, 3)


@pytest.mark.parametrize("name", ["t.tab", "t.csv", "t.xlsx"])
def test_orange_prefixes_without_a_type(save_rows, name):
    d = load_data(save_rows(name, [["a", "m#b", "c#c"], ["1.5", "7", "0"], ["2.5", "9", "1"], ["2", "7", "0"]]))
    assert (d.feature_names, d.annotations["b"].tolist(), d.Y.tolist()) == (["a"], [7, 9, 7], [0, 1, 0])
    assert train(knn("k=1"), d)[1].learned["target"].classes


def test_a_plain_table_is_not_taken_for_oranges(load):
    assert load("age,c# skills\n1.5,2\n2.5,1\n").feature_names == ["age", "c# skills"]
    assert len(load("tissue,kind,class\nleft lung,discrete,no change\n" + "liver,diffuse,worse\n" * 3)) == 4
    assert load("WBC,D#dimer,mD#b\n1.5,2.5,1\n2,3,0\n").feature_names == ["WBC", "D#dimer", "mD#b"]
    assert len(load("u\tv\nc\td\na\tb\na\td\nc\tb\n", name="t.tab", header=True)) == 4
    assert load("a\ty\n\t\n\tclass\n1.5\tp\n2.5\tq\n", name="t.tab").Y.tolist() == ["p", "q"]
    with pytest.raises(ClopError, match="'mdi' is not one of the declared"):
        load("a\ty\nc\tlow mid\n\tclass\n1\tlow\n2\tmdi\n", name="t.tab")


def test_odd_but_valid_files(load, write, tmp_path):
    assert load(GCT, name="t.gct", labels=write("t.cls", "4 2 1\n# MUT WT\nwt wt mut mut")).Y[0] == "WT"
    assert load(GCT.replace("\tA\t", '\t"5 prime\t', 1), name="t.gct").shape == (4, 3)
    assert_study(load(FILES["family.soft"].replace("!sample_table", "!Sample_table"), "state", name="t.soft"))
    assert load(arff("{'',a}", "1,''\n2,a\n"), name="t.arff").Y.tolist() == ["", "a"]
    assert load(arff("date yyyy", "1,1631\n2.5,1970\n"), "x", name="t.arff").X[:, 0].tolist() == [-123_817, 0]
    pd.DataFrame({"x": [1.5, 2.5], "y": ["0", "1"]}).to_parquet(tmp_path / "t.parquet")
    assert load_data(tmp_path / "t.parquet", "y").Y.tolist() == ["0", "1"]
    pd.DataFrame({"x": [1.5, 2.5], "y": ["a", "b"]}).to_parquet(tmp_path / "parts.parquet", partition_cols=["y"])
    assert load_data(tmp_path / "parts.parquet", "y").Y.tolist() == ["a", "b"]
