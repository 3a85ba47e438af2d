"""AnnData, as an object and as a file."""

import h5py
import numpy as np
import pandas as pd
import pytest
from samples import GENES, SAMPLES, STATES, X
from scipy import sparse
from synthetic import values

from clop import *

anndata = pytest.importorskip("anndata")


def test_the_object_and_its_file(tmp_path):
    notes = pd.DataFrame(
        {"state": pd.Categorical(STATES), "donor": ["01", "1", "1", "01"], "age": [3, 4, 5, 6]}, SAMPLES
    )
    table = anndata.AnnData(sparse.csr_matrix(X), notes, pd.DataFrame(index=GENES), layers={"twice": 2 * X})
    table.write_h5ad(tmp_path / "t.h5ad")
    design = {"groups": "donor", "covariates": ["age"]}
    for d in (data(table, "state", **design), load_data(tmp_path / "t.h5ad", "state", **design)):
        np.testing.assert_array_equal(values(d), X)
        assert (d.feature_names, d.sample_names, d.Y.tolist()) == (GENES, SAMPLES, STATES)
        assert d.groups.tolist() == ["01", "1", "1", "01"] and d.covariates["age"].tolist() == [3, 4, 5, 6]
        assert d[2:].annotations["age"].tolist() == [5, 6]
    np.testing.assert_array_equal(load_data(tmp_path / "t.h5ad", layer="twice").X, 2 * X)
    trained = train(chain([impute, svc]), d)[1]
    assert predict(trained, table).tolist() == predict(trained, d).tolist()
    with pytest.raises(ClopError, match="no annotation 'stat'. Did you mean 'state'"):
        data(table, "stat")
    with pytest.raises(ClopError, match="no raw; layer= may be one of"):
        load_data(tmp_path / "t.h5ad", layer="raw")


def test_the_blood_cells_equal_an_independent_reading(real_data):
    path = real_data / "studies" / "10x_pbmc68k_reduced.h5ad"
    d, raw = load_data(path, "bulk_labels"), load_data(path, "bulk_labels", layer="raw")
    with h5py.File(path) as file:
        assert np.array_equal(d.X, file["X"]) and d.feature_names == file["var"]["index"].astype(str).tolist()
        assert d.Y.tolist() == file["uns/bulk_labels_categories"][:].astype(str)[file["obs"]["bulk_labels"]].tolist()
        parts = tuple(file[f"raw.X/{name}"][:] for name in ("data", "indices", "indptr"))
        assert np.array_equal(values(raw), sparse.csr_array(parts).toarray())


def test_an_annotation_gives_the_weights():
    weights = np.arange(len(X)) + 0.5
    table = anndata.AnnData(np.array(X), pd.DataFrame({"state": STATES, "w": weights}, list(SAMPLES)))
    assert np.array_equal(data(table, "state", weights="w").weights, weights)
