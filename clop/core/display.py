"""How data and models look in a notebook. Users' text is escaped, from HTML and from the notebook's mathematics."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from clop.numerics.arrays import dense

_ROWS, _COLUMNS = 8, 8


def _text(value: Any) -> str:
    from html import escape

    # A dollar sign alone in its element cannot pair up with another to open a formula.
    return escape(f"{value:.4g}" if isinstance(value, float) else str(value)).replace("$", "<span>$</span>")


def _table(head: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    body = "".join(f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table><thead><tr>{''.join(f'<th>{_text(cell)}</th>' for cell in head)}</tr></thead>{body}</table>"


def _block(title: str, table: str = "") -> str:
    return f'<div class="tex2jax_ignore mathjax_ignore"><code>{_text(title)}</code>{table}</div>'


def data_html(d: Any) -> str:
    corner = d[:_ROWS, :_COLUMNS]
    cells = dense(corner.X).tolist()
    for j, levels in corner.columns.levels.items():
        for row in cells:
            row[j] = levels[int(row[j])] if levels and row[j] == row[j] else row[j]
    names = corner.sample_names or range(len(corner))
    labels = [[]] * len(corner) if d.Y is None else corner.Y[:, None].tolist()
    head = ["", *["label"] * (d.Y is not None), *d.columns.labels(np.arange(corner.columns.width))]
    return _block(repr(d), _table(head, ([n, *y, *row] for n, y, row in zip(names, labels, cells, strict=True))))


def model_html(model: Any) -> str:
    if not model.is_trained:
        return _block(repr(model))
    if not hasattr(model, "_selection"):
        inner = "".join(f"<li>{model_html(member)}</li>" for member in model.members()[:_ROWS] if member.is_trained)
        return _block(f"{model!r}, trained", f'<ol start="0">{inner}</ol>' if inner else "")
    kept = model._selection()
    best = kept[:_ROWS]
    columns = {"feature": model.inputs.labels(best), "score": model._weights()[best].tolist()}
    if "pval" in model.learned:
        columns |= {"p-value": model._pvalues()[best].tolist(), "FDR": model._fdr[best].tolist()}
    title = f"{model!r}, trained: keeps {len(kept):,} of {model.inputs.width:,} features"
    return _block(title, _table(list(columns), zip(*columns.values(), strict=True)))
