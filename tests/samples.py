"""One small synthetic study in each text format: four samples, three features."""

import numpy as np

X = np.array([[1.5, 0, 10], [-0.25, np.nan, 20], [3, 4, 0], [0, 6, 7]])
GENES, SAMPLES, STATES = ["g1", "NA", "g3"], ["GSM1", "GSM2", "GSM3", "GSM4"], ["ill", "well", "ill", "well"]


def lines(rows, separator="\t", gap=""):
    return "".join(separator.join(gap if cell != cell else str(cell) for cell in row) + "\n" for row in rows)


def by_gene(*described, gap=""):
    return lines(([gene, *described, *row] for gene, row in zip(GENES, X.T, strict=True)), gap=gap)


def by_sample(separator, gap):
    return lines(([name, *row, state] for name, row, state in zip(SAMPLES, X, STATES, strict=True)), separator, gap)


ARFF_HEAD = "% a note\n@RELATION r\n@attribute id string\n" + "".join(f"@attribute {gene} real\n" for gene in GENES)
ARFF_HEAD += "@attribute state {well,ill}\n@data\n"
_SOFT_SAMPLE = "^SAMPLE = {}\n!Sample_platform_id = GPL1\n!Sample_characteristics_ch1 = state: {}\n#VALUE = level\n"
_SOFT_SAMPLE += "!sample_table_begin\nID_REF\tVALUE\tCALL\n{}!sample_table_end\n"

FILES = {
    "t.csv": lines([["id", *GENES, "state"]], ",") + by_sample(",", ""),
    "t.arff": ARFF_HEAD + by_sample(",", "?"),
    "sparse.arff": ARFF_HEAD
    + "{0 GSM1,1 1.5,3 10,4 ill}\n{0 GSM2,1 -.25,2 ?,3 20}\nGSM3,3,4,0,ill\n{0 GSM4, 2 6, 3 7}\n",
    "t.tab": lines([["id", *GENES, "state"], ["s", "c", "continuous", "", "d"], ["meta", "", "", "", "class"]])
    + by_sample("\t", "?"),
    "prefixed.tab": lines([["mS#id", "C#g1", "NA", "g3", "cD#state"]]) + by_sample("\t", "~"),
    "t.gct": "#1.3\n3\t4\t1\t1\n" + lines([["id", "symbol", *SAMPLES], ["state", "na", *STATES]]) + by_gene("A"),
    "series_matrix.txt": '!Series_title\t"A, b"\n\n'
    + lines([["!Sample_characteristics_ch1", '"state: ill"', '"age: 3"', '"state: ill"', '"state: well"']])
    + lines([["!Sample_characteristics_ch1", '"age: 9"', '"state: well"', '"age: 4"', '""']])
    + "!series_matrix_table_begin\n"
    + lines([['"ID_REF"', *SAMPLES]])
    + by_gene(gap="null")
    + "!series_matrix_table_end\n",
    "gds.soft": "^DATASET = GDS1\n"
    + "".join(
        f"^SUBSET = GDS1_{i}\n!subset_description = {STATES[i]}\n!subset_sample_id = {','.join(SAMPLES[i::2])}\n"
        "!subset_type = state\n"
        for i in (0, 1)
    )
    + "^DATASET = GDS1\n!dataset_table_begin\n"
    + lines([["ID_REF", "IDENTIFIER", *SAMPLES]])
    + by_gene("A", gap="null")
    + "!dataset_table_end\n",
    "family.soft": "^SERIES = GSE1\n"
    + "".join(
        _SOFT_SAMPLE.format(name, state, lines([gene, x, "P"] for gene, x in zip(GENES, row, strict=True) if x == x))
        for name, state, row in zip(SAMPLES, STATES, X, strict=True)
    ),
}
OTHERS = {
    "t.svm": "+1 1:0.5 3:2 # note\n\n-1\n-1 2:1\n",
    "t.mtx": "%%MatrixMarket matrix coordinate real general\n%\n3 2 3\n1 1 2\n3 1 1.5\n2 2 4\n",
    "t.cls": "4 2 1\n# ill well\n0 1 0 1\n",
}
