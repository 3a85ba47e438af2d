"""The blood cells' markers beside scanpy's Wilcoxon test.

CLOP_DATA=... python benchmarks/markers_beside_scanpy.py
"""

import os
from pathlib import Path

import scanpy

from clop import *

TOP = 20
path = Path(os.environ["CLOP_DATA"], "studies", "10x_pbmc68k_reduced.h5ad")
cells = scanpy.read_h5ad(path)
scanpy.tl.rank_genes_groups(cells, "bulk_labels", method="wilcoxon", tie_correct=True, use_raw=True)
table = markers(significance("fdr_max=0.05"), load_data(path, "bulk_labels", layer="raw")).query("higher_in == `class`")
print(f"| class | cells | shared among the best {TOP} | our markers | scanpy's |\n|---|---|---|---|---|")
for label, ours in table.groupby("class"):
    theirs = scanpy.get.rank_genes_groups_df(cells, label).query("scores > 0")
    shared, size = {*ours["name"][:TOP]} & {*theirs["names"][:TOP]}, (cells.obs["bulk_labels"] == label).sum()
    print(f"| {label} | {size} | {len(shared)} | {ours['kept'].sum()} | {(theirs['pvals_adj'] <= 0.05).sum()} |")
