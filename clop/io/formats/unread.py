"""Formats that are known and not read. Each refusal names the format and a way round."""

import re
from pathlib import Path

from clop.core.errors import ClopValueError, Option
from clop.io.files import format_suffix

_AS_CSV = "save the table as CSV"
_WITH_PANDAS = "read it with pandas.read_{}, and give the frame to data(...)".format
_WITH_SCANPY = "read it with scanpy.read_{}, and give the result to data(...)".format
_UNPACK = "unpack it and name the file of data"

# The format, its endings, its first bytes, and the way round.
_FORMATS = [
    ("an R data file", ".rds .rda .rdata", rb"RD[XAB][23]\n|X\n\0\0\0[\2\3]", f"in R, {_AS_CSV}"),
    ("an Octave file", "", rb"# Created by Octave|Octave-1-[LB]", "in Octave, save it with -v7"),
    ("a SAS file", ".sas7bdat .xpt", rb"HEADER RECORD\*{7}", _WITH_PANDAS("sas")),
    ("an SPSS file", ".sav .zsav .por", rb"\$FL[23]@", _WITH_PANDAS("spss")),
    ("a Stata file", ".dta", rb"<stata_dta>", _WITH_PANDAS("stata")),
    ("a Feather (Arrow) file", ".feather .arrow", rb"ARROW1|FEA1[\0-\x08]", _WITH_PANDAS("feather")),
    ("an ORC file", ".orc", None, _WITH_PANDAS("orc")),
    ("an SQLite database", ".sqlite", rb"SQLite format 3", _WITH_PANDAS("sql")),
    ("a JSON file", ".json .jsonl .ndjson .ipynb", rb"\s*(\[\s*)?\{\s*\"", _WITH_PANDAS("json")),
    ("a Loom file", ".loom", None, _WITH_SCANPY("loom")),
    ("a Zarr store", ".zarr", None, "read it with anndata.read_zarr, and give the result to data(...)"),
    ("a BIOM table", ".biom", None, "convert it with biom convert --to-tsv"),
    ("an HDF5 file", ".h5 .hdf5 .hdf", rb"\x89HDF\r\n", f"if it is from 10x Genomics, {_WITH_SCANPY('10x_h5')}"),
    ("a pickle, which could run code", ".pkl .pickle .joblib", rb"\x80[\2-\5]", _AS_CSV),
    ("an Affymetrix CEL file", ".cel", rb"\[CEL\]", "it holds one raw array; use the study's table of expression"),
    (
        "a VCF file of variants",
        ".vcf .bcf",
        rb"##fileformat=VCF",
        "make a table of genotypes, as plink --recode A does",
    ),
    ("a file of sequences", ".fasta .fa .fastq .fq .bam .sam", None, "count the reads per gene first"),
    ("a flow cytometry (FCS) file", ".fcs", rb"FCS\d\.\d  ", _AS_CSV),
    ("a GenePattern RES file", ".res", None, "convert it to GCT"),
    ("a GMT file of gene sets", ".gmt", None, "it holds no measurements"),
    ("a Numbers spreadsheet", ".numbers", None, _AS_CSV),
    ("a Word document", ".doc .docx", None, _AS_CSV),
    ("a PDF document", ".pdf", rb"%PDF-", _AS_CSV),
    ("a picture", ".png .jpg .jpeg .tif .tiff", rb"\x89PNG|\xff\xd8\xff", _AS_CSV),
    (
        "an HTML or XML page",
        ".html .htm .xml .xrff",
        rb"(?i)\s*<(\?xml|!doctype|html)",
        f"{_AS_CSV}, or download it again",
    ),
    ("a Git LFS pointer", "", rb"version https://git-lfs", "fetch the file itself, with git lfs pull"),
    ("a tar archive", ".tar .tgz", rb"(?s).{257}ustar", _UNPACK),
    ("a 7z, RAR or Zstandard archive", ".7z .rar .zst", rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd", _UNPACK),
    ("gzip data without the ending .gz", "", rb"\x1f\x8b", "add that ending"),
    ("an Excel file without the ending .xls", "", rb"\xd0\xcf\x11\xe0", "add that ending"),
    ("a saved clop model", ".clop", None, "open it with load_model"),
]


def refuse_if_known(path: Path, start: bytes) -> None:
    ending = format_suffix(path)
    if ending == ".cls":
        raise ClopValueError(
            f"{path} is a CLS file, which holds only labels; give it as ", Option("labels"), " of its GCT"
        )
    for name, endings, pattern, way_round in _FORMATS:
        if ending in endings.split() or (pattern and re.match(pattern, start)):
            raise ClopValueError(f"{path} is {name}, which clop does not read; {way_round}")
