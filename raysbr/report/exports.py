"""Tables as Markdown, CSV and booktabs LaTeX. Users' text stays text in each."""

import csv
import io
import re

from raysbr.report.table import Number, RankedScore, Table

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # else an argument of a row's \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "α": r"$\alpha$",
    "β": r"$\beta$",
    "τ": r"$\tau$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "≈": r"$\approx$",
}


def is_numeric(table: Table, column: int) -> bool:
    return all(isinstance(row[column], Number) or not row[column] for row in table.rows)


def to_csv(table: Table) -> str:
    def cell(text: str) -> str:
        is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not isinstance(text, Number)
        return f"'{text}" if is_formula else text

    output = io.StringIO()
    csv.writer(output).writerows([map(cell, row) for row in [table.columns, *table.rows]])
    return output.getvalue()


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", _one_line(text))


def to_markdown(table: Table) -> str:
    def cell(text: str) -> str:
        if isinstance(text, RankedScore):
            return {1: "**{}**", 2: "<u>{}</u>"}.get(text.place, "{}").format(
                text.score
            ) + text.mark
        return text if isinstance(text, Number) else markdown_text(text)

    rule = ["---:" if is_numeric(table, index) else "---" for index in range(len(table.columns))]
    rows = [map(cell, table.columns), rule, *(map(cell, row) for row in table.rows)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{cell(table.caption)}\n"


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in _one_line(text))


def to_latex(table: Table) -> str:
    """A `table` environment. It needs the packages booktabs and graphicx."""

    def cell(text: str) -> str:
        if isinstance(text, RankedScore):
            style = {1: r"\textbf", 2: r"\underline"}.get(text.place, "")
            mark = rf"\makebox[0.7em][l]{{{latex_text(text.mark)}}}"
            return f"{style}{{{text.score}}}{mark}"
        if isinstance(text, Number):
            return f"${text}$" if text and "e" not in text else text
        return latex_text(text)

    def line(row: list[str]) -> str:
        return " & ".join(map(cell, row)) + r" \\"

    kind = "table*" if table.wide else "table"
    alignment = "".join("r" if is_numeric(table, i) else "l" for i in range(len(table.columns)))
    lines = [
        rf"\begin{{{kind}}}",
        r"\centering",
        rf"\caption{{{cell(table.title)}. {cell(table.caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        line(table.columns),
        r"\midrule",
        *map(line, table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def _one_line(text: str) -> str:
    return " ".join(text.split())
