"""The report's tables for a manuscript, to be `\\input` into a document that loads booktabs."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

import attrs

from pdflow.presentation.numbers import EXACT
from pdflow.presentation.parts import DASH, Cell, Report, Table

_HEADER = "% Written by pdflow. Needs \\usepackage{booktabs,graphicx}.\n"
_MAX_ROWS, _MAX_FIGURES = 20, 6
_SPECIAL = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{'"': r"\texttt{\char34}", "`": r"\textasciigrave{}"},
    **{"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "Æ": r"\AE{}", "ł": r"\l{}"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0308\u030a\u030c\u0327", "`'^~=\"rvc", strict=True)
)
_OTHER_SCRIPTS = (
    "% pdfLaTeX stops at other scripts, so each such character is shown as its code point. With\n"
    "% XeLaTeX or LuaLaTeX and a font for them, first define \\newcommand{\\pdflowchar}[2]{#2}.\n"
    "\\providecommand{\\pdflowchar}[2]{{\\scriptsize[U+#1]}}\n"
)


def _character(character: str) -> str:
    if character in _SPECIAL or " " <= character <= "~":
        return _SPECIAL.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[0].isalpha() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"\\pdflowchar{{{ord(character):04X}}}{{{character if character.isprintable() else ''}}}"


def escape(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", "".join(map(_character, text)))


def _figure(text: str) -> str:
    return "--" if text == DASH else re.sub(r"(?<!e)-", "$-$", escape(text))


def _rows(table: Table, row: list[Cell]) -> str:
    """Write a row. Intervals and marks get lines of their own, which keeps the table narrow."""
    names, figures = row[: table.labels], row[table.labels :]
    texts = [escape(cell.text) for cell in names] + [_figure(cell.text) for cell in figures]
    texts = [f"\\textbf{{{t}}}" if cell.strong else t for t, cell in zip(texts, row, strict=True)]
    lines = [texts]
    for depth in range(max(len(_under(cell)) for cell in row)):
        small = (_under(cell)[depth : depth + 1] for cell in row)
        lines.append([f"{{\\scriptsize {_figure(text[0])}}}" if text else "" for text in small])
    return (
        " \\\\[-3pt]\n".join(map(" & ".join, lines)) + r" \\" + ("[1pt]" if len(lines) > 1 else "")
    )


def _under(cell: Cell) -> list[str]:
    return [*filter(None, [cell.interval]), *cell.fallbacks]


def _pieces(table: Table) -> Iterator[Table]:
    """Parts that fit on a page at a readable size."""
    title, names = table.title, table.labels
    lines = 1 + max((len(_under(cell)) for row in table.rows for cell in row), default=0)
    most = 2 * _MAX_ROWS // max(lines, 2)
    for top in range(0, len(table.rows), most):
        for left in range(names, len(table.columns), _MAX_FIGURES):
            kept = [*range(names), *range(left, min(left + _MAX_FIGURES, len(table.columns)))]
            rows = [[row[i] for i in kept] for row in table.rows[top : top + most]]
            columns = [table.columns[i] for i in kept]
            yield attrs.evolve(table, title=title, columns=columns, rows=rows)
            title = f"{table.title} (continued)"


def _float(table: Table, label: str) -> str:
    caption = f"{table.title}. {table.note}"
    intervals = {cell.interval for row in table.rows for cell in row}
    if intervals - {"", EXACT}:
        caption += " Brackets hold 95% intervals."
    if EXACT in intervals:
        caption += " Exact: the rules allow no other value."
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering\small",
            f"\\caption{{{escape(caption)}}}",
            f"\\label{{tab:pdflow-{label}}}",
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            f"\\begin{{tabular}}{{{('l' * table.labels).ljust(len(table.columns), 'r')}}}",
            r"\toprule",
            "{}" + " & ".join(map(escape, table.columns)) + r" \\",
            r"\midrule",
            # The braces keep a name that opens with "[" or "*" from being read as an option.
            *("{}" + _rows(table, list(row)) for row in table.rows),
            r"\bottomrule",
            r"\end{tabular}}",
            "\\end{table}\n",
        ]
    )


def _paragraph(title: str, text: str) -> str:
    # TeX cannot break a commit or a digest by itself.
    breakable = re.sub(r"[0-9a-f]{8}(?=[0-9a-f]{8})", r"\g<0>\\allowbreak{}", escape(text))
    return f"\\paragraph{{{title}}}\n{{\\sloppy {breakable}\\par}}\n"


def latex_report(report: Report) -> str:
    parts = [_paragraph("Methods.", report.methods)]
    voiding, others = report.first_warnings()
    if report.warnings:
        parts.append(_paragraph("Warnings.", " ".join(each.message for each in voiding + others)))
    if findings := report.headlines()[0]:
        parts.append(_paragraph("Findings.", " ".join([*findings, report.scope]).strip()))
    seen: Counter[str] = Counter()
    for table in (table for section in report.sections for table in section.tables()):
        for piece in _pieces(table):
            seen[table.name] += 1
            parts.append(_float(piece, f"{table.name}-{seen[table.name]}"))
            if seen.total() % 16 == 0:
                parts.append("\\clearpage % LaTeX holds only so many waiting tables\n")
    body = "\n".join(parts)
    return _HEADER + (_OTHER_SCRIPTS if "\\pdflowchar" in body else "") + "\n" + body
