"""The airway study from process start, beside an R script. It needs Rscript with edgeR and limma."""

import shutil
import subprocess
import sys
import tempfile

import pandas as pd
from harness import *

SCRIPT = """
suppressMessages(library(edgeR))
samples <- read.csv("airway_metadata.csv")
counts <- as.matrix(read.csv("airway_rawcounts.csv", row.names = 1))
seen <- calcNormFactors(DGEList(counts[rowSums(cpm(counts) > 1) >= 2, ]))
fit <- eBayes(lmFit(cpm(seen, log = TRUE, prior.count = 2), model.matrix(~ celltype + dex, samples)), trend = TRUE)
write.csv(topTable(fit, "dextreated", Inf, confint = TRUE), commandArgs(TRUE)[1])
"""
RANK = (
    "rank airway_rawcounts.csv --labels airway_metadata.csv --features-in rows --target dex --groups celltype --counts"
)


def main():
    if not shutil.which("Rscript"):
        return
    heading("A gene list")
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = f"{folder}/ours.csv", f"{folder}/theirs.csv"

        def run(*command):
            subprocess.run(command, cwd=files().parent / "studies", check=True, capture_output=True)

        def agree(*_):
            limma = pd.read_csv(theirs, index_col=0)
            table = pd.read_csv(ours, index_col="name").loc[limma.index]
            return close(1e-2)(table[["effect", "effect_low", "fdr"]], limma[["logFC", "CI.L", "adj.P.Val"]])

        race(
            "counts to a table",
            "airway",
            "edgeR and limma",
            lambda: run(sys.executable, "-m", "clop", *RANK.split(), "--out", ours),
            lambda: run("Rscript", "-e", ";".join(SCRIPT.strip().splitlines()), theirs),
            agree,
            1,
        )
