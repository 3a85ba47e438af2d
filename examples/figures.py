"""Where the examples put their figures: the folder given on the command line, or ./figures."""

import sys
from pathlib import Path

from matplotlib.figure import Figure


def panels(rows=1, columns=1, size=(6.4, 4.2), **more):
    return Figure(figsize=size, layout="constrained").subplots(rows, columns, **more)


def save(ax, name):
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "figures")
    folder.mkdir(exist_ok=True)
    ax.figure.savefig(folder / name, dpi=110)
    print("wrote", folder / name)
