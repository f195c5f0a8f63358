"""What a notebook shows of a run. It brings no style, so that it takes the notebook's own."""

from collections.abc import Iterable, Sequence
from html import escape

from pdflow.analyses.results import Results
from pdflow.report.cells import Cell, Table
from pdflow.report.sections import headlines, tables, warnings
from pdflow.report.tables import legend
from pdflow.terminal import visible

_MOST_SENTENCES, _MOST_ROWS = 8, 60


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(visible(text))}</{name}>" if text else ""


def _bullets(sentences: Sequence[str]) -> str:
    return f"<ul>{''.join(_tag('li', each) for each in sentences)}</ul>"


def _sentences(title: str, shown: Sequence[str], later: Sequence[str]) -> str:
    more = f"<details><summary>{len(later)} more</summary>{_bullets(later)}</details>"
    return (_tag("h4", title) + _bullets(shown)) * bool(shown or later) + more * bool(later)


def _cell(cell: Cell) -> str:
    beside = _tag("small", " ".join([cell.interval, *cell.fallbacks]).strip())
    return f"<td>{_tag('b' if cell.strong else 'span', cell.text)} {beside}</td>"


def _table(table: Table) -> str:
    head = "".join(f"<th>{_tag('span', column)}</th>" for column in table.columns)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in table.rows[:_MOST_ROWS])
    cut = f" Only {_MOST_ROWS} of {len(table.rows):,} rows are shown."
    note = table.note + cut * (len(table.rows) > _MOST_ROWS)
    grid = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f"{_tag('h4', table.title)}{grid}<p>{_tag('small', note)}</p>"


def excerpt(
    results: Results,
    findings: tuple[Sequence[str], Sequence[str]],
    shown: Iterable[Table],
    note: str,
) -> str:
    said, waiting = (
        [row["message"] for row in rows] for rows in warnings(results, _MOST_SENTENCES)
    )
    parts = [
        _sentences("Findings", *findings),
        _sentences("Warnings", said, waiting),
        *map(_table, shown),
        f"<p>{_tag('small', note)}</p>",
    ]
    # These classes keep a notebook from setting a name with "$" as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def run_excerpt(results: Results) -> str:
    """With many conditions, their one table stands for the rankings."""
    ranking = [t for t in tables(results, brief=True) if t.name in ("ranking", "conditions")]
    return excerpt(results, headlines(results, _MOST_SENTENCES), ranking, legend(results))
