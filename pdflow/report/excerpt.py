"""What a notebook shows of a run. It brings no style, so that it takes the notebook's own."""

from collections.abc import Sequence
from html import escape

from pdflow.presentation.parts import Cell, Report, Table
from pdflow.terminal import visible

_MOST_ROWS = 60


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(visible(text))}</{name}>" if text else ""


def _bullets(sentences: Sequence[str]) -> str:
    return f"<ul>{''.join(_tag('li', each) for each in sentences)}</ul>"


def _sentences(title: str, shown: Sequence[str], later: Sequence[str]) -> str:
    more = f"<details><summary>{len(later)} more</summary>{_bullets(later)}</details>"
    if not (shown or later):
        return ""
    return _tag("h4", title) + _bullets(shown) + (more if later else "")


def _cell(cell: Cell) -> str:
    beside = _tag("small", " ".join([cell.interval, *cell.fallbacks]).strip())
    return f"<td>{_tag('b' if cell.strong else 'span', cell.text)} {beside}</td>"


def _table(table: Table) -> str:
    head = "".join(f"<th>{_tag('span', column)}</th>" for column in table.columns)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in table.rows[:_MOST_ROWS])
    cut = f" Only {_MOST_ROWS} of {len(table.rows):,} rows are shown."
    note = table.note + (cut if len(table.rows) > _MOST_ROWS else "")
    grid = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f"{_tag('h4', table.title)}{grid}<p>{_tag('small', note)}</p>"


def excerpt(report: Report) -> str:
    voiding, others = ([each.message for each in its] for its in report.first_warnings())
    parts = [
        _tag("p", " · ".join(report.facts)),
        _sentences("Warnings", voiding, others),
        _sentences("Findings", *report.headlines()),
        _tag("p", report.scope),
        *(_table(table) for section in report.unfolded for table in section.tables()),
        f"<p>{_tag('small', report.legend)}</p>",
    ]
    # These classes keep a notebook from setting a name with "$" as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
