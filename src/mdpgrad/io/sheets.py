"""Finds a table of known columns in a CSV, Parquet or xlsx file or a data frame, or writes one."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mdpgrad.compiled import count, index, kernel
from mdpgrad.errors import ModelError
from mdpgrad.files import check_room
from mdpgrad.io.cells import NUMBER, Table

#: Titles and notes may take up this many lines above the header.
_PREAMBLE = 30
#: Smaller text files go through Python's own reader, which is the more forgiving.
_LARGE = 500_000
_EXCEL_ROWS = 2**20
_PUNCTUATION, _PRIME = re.compile(r"[\W_]"), re.compile("(?<=\\w)['\u2019\u2032]$")


class Header(NamedTuple):
    """The spellings of each column that a table may have, and which ones it needs."""

    spellings: Mapping[str, str]
    required: tuple[str, ...]
    labels: tuple[str, ...]

    def find(self, cells: Sequence[Any]) -> dict[str, int]:
        """The position of each known column in this row."""
        known = {word: name for name, words in self.spellings.items() for word in words.split()}
        found: dict[str, int] = {}
        for position, word in enumerate(map(bare, cells)):
            if (name := known.get(word)) and found.setdefault(name, position) != position:
                raise ModelError(
                    f"the columns {cells[found[name]]!r} and {cells[position]!r} both mean {name}"
                )
        return found

    def checked(self, cells: Sequence[Any]) -> dict[str, int]:
        """The same, unless a column is missing or seems misspelled."""
        found = self.find(cells)
        absent = [name for name in self.spellings if name not in found]
        for cell in (cell for position, cell in enumerate(cells) if position not in found.values()):
            if close := get_close_matches(bare(cell), absent, 1, 0.8):
                raise ModelError(f"unknown column {cell!r}; did you mean {close[0]}?")
        if missing := [name for name in self.required if name in absent]:
            raise ModelError(
                f"there is no column {missing[0]}: the header needs {', '.join(self.required)}, "
                f"but has {_shown(cells)}"
            )
        return found

    def row_in(self, rows: Sequence[Sequence[Any]]) -> tuple[int, int]:
        """How many required columns the likeliest header has, and its position."""
        words = [set(self.spellings[name].split()) for name in self.required]
        found = [{bare(cell) for cell in row} for row in rows]
        scores = [sum(not own.isdisjoint(row) for own in words) for row in found] or [0]
        return max(scores), scores.index(max(scores))


def bare(cell: Any) -> str:
    """A column's name without case, spaces and punctuation. s' is the next state."""
    return _PUNCTUATION.sub("", _PRIME.sub("prime", str(cell).strip().lower()))


def _shown(cells: Iterable[Any]) -> str:
    return ", ".join(repr(str(cell)[:30]) for cell in islice(cells, 8)) or "nothing"


def read_table(source: Any, header: Header, sheet: str | None = None) -> Table:
    """From a path, or a Polars or pandas frame."""
    if not isinstance(source, Path):
        return _from_frame(source, header)
    try:
        if source.suffix.lower() == ".parquet":
            with source.open("rb") as file:
                check_room(40 * pl.scan_parquet(file).select(pl.len()).collect().item())
            return _from_frame(pl.read_parquet(source, glob=False), header)
        if source.suffix.lower() == ".xlsx":
            return _from_excel(source, header, sheet)
        return _from_text(source, header)
    except UnicodeError:
        raise ModelError("it is not UTF-8 text; save it as CSV UTF-8") from None
    except (csv.Error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ModelError(f"it cannot be read as a table: {error}") from None


def _from_frame(frame: Any, header: Header) -> Table:
    if not isinstance(frame, pl.DataFrame) and any(frame.index.names):
        frame = frame.reset_index()
    names = list(frame.columns)
    columns = {name: _series(frame[names[at]]) for name, at in header.checked(names).items()}
    return Table.of(pl.DataFrame(columns), 0, "row")


def _series(column: Any) -> pl.Series:
    if isinstance(column, pl.Series):
        return column
    if (array := column.to_numpy()).dtype.kind in "biuf":
        return pl.Series(array, nan_to_null=True)
    return pl.Series(
        [None if absent else str(cell) for cell, absent in zip(array, column.isna(), strict=True)],
        dtype=pl.String,
    )


def _from_cells(rows: list[list[str]], lines: Sequence[int], header: Header, unit: str) -> Table:
    top = header.row_in(rows[:_PREAMBLE])[1]
    names, body = (rows[top] if rows else []), rows[top + 1 :]
    found, width = (
        header.checked(names),
        max((n + 1 for n, name in enumerate(names) if name), default=0),
    )
    for line, row in zip(lines[top + 1 :], body, strict=True):
        if unit == "line" and any(row[width:]):
            raise ModelError(
                f"line {line}: it has more fields than the header; write numbers without commas, "
                "and put labels that have one in quotes"
            )
    columns = {
        name: [row[at] if at < len(row) else "" for row in body] for name, at in found.items()
    }
    return Table.of(
        pl.DataFrame(columns, dict.fromkeys(columns, pl.String)), lines[top + 1 :], unit
    )


def _from_excel(path: Path, header: Header, sheet: str | None) -> Table:
    from python_calamine import CalamineError, load_workbook

    try:
        with path.open("rb") as file, load_workbook(file) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False)
                for name in ([sheet] if sheet else book.sheet_names)
            }
            cells = {name: part.to_python(skip_empty_area=False) for name, part in sheets.items()}
    except CalamineError as error:
        raise ModelError(f"it cannot be read as a workbook: {error}") from None
    scores = {name: header.row_in(rows[:_PREAMBLE])[0] for name, rows in cells.items()}
    if len(full := [name for name in scores if scores[name] == len(header.required)]) > 1:
        raise ModelError(f"the sheets {_shown(full)} all hold such a table; choose one with sheet=")
    rows = cells[max(scores, key=scores.__getitem__)] if scores else []
    texts = [
        [str(int(c) if isinstance(c, float) and c.is_integer() else c) for c in row] for row in rows
    ]
    return _from_cells(texts, range(1, len(texts) + 1), header, "row")


def _from_text(path: Path, header: Header) -> Table:
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, _PREAMBLE))
        splits = {
            s: [next(csv.reader([line], delimiter=s, skipinitialspace=True)) for line in head]
            for s in ",;\t|"
        }
        separator = max(splits, key=lambda s: header.row_in(splits[s])[0])
        if path.stat().st_size > _LARGE and (
            table := _from_large_text(path, header, separator, splits[separator])
        ):
            return table
        file.seek(0)
        reader, rows, lines = csv.reader(file, delimiter=separator, skipinitialspace=True), [], [1]
        for row in reader:
            rows.append(row)
            lines.append(reader.line_num + 1)
    return _from_cells(rows, lines[:-1], header, "line")


def _from_large_text(
    path: Path, header: Header, separator: str, head: list[list[str]]
) -> Table | None:
    """Numbers are parsed on the way in if all are plain ones, and else left as text."""
    top = header.row_in(head)[1]
    found, width = header.checked(head[top]), len(head[top])
    text: dict[str, Any] = {str(at): pl.String for at in range(width)}
    typed, padded = text.copy(), _has_leading_zero(np.asarray(np.memmap(path, mode="r")))
    for name, at in found.items():
        sample = [row[at] for row in head[top + 1 :] if len(row) == width]
        if name in header.labels and not padded and all(cell.isdecimal() for cell in sample):
            typed[str(at)] = pl.Int64
        elif name not in header.labels and all(re.fullmatch(NUMBER, cell) for cell in sample):
            typed[str(at)] = pl.Float64
    for schema in (typed, text):
        try:
            frame = pl.read_csv(
                path,
                has_header=False,
                separator=separator,
                skip_lines=top + 1,
                schema=schema,
                glob=False,
            )
        except pl.exceptions.PolarsError:
            continue
        frame = frame.select(**{name: pl.col(str(at)) for name, at in found.items()})
        # Polars takes a quote for text if a space comes first, and it needs line feeds.
        first = frame.head(_PREAMBLE).select(pl.col(pl.String).str.contains('^ +"').any())
        return (
            Table.of(frame, top + 2, "line") if len(frame) and not first.to_numpy().any() else None
        )
    return None


@kernel
def _has_leading_zero(text: Any) -> bool:
    """Whether a field starts like 007, which as an integer would lose its spelling."""
    found = False
    for at in count(len(text) - 2):
        before, zero, digit = text[at], text[at + index(1)], text[at + index(2)]
        starts = (
            (before <= ord('"'))
            | (before == ord(","))
            | (before == ord(";"))
            | (before == ord("|"))
        )
        found |= starts & (zero == ord("0")) & (digit >= ord("0")) & (digit <= ord("9"))
    return found


def write_table(frame: pl.DataFrame, ending: str, path: Path) -> None:
    """No text in it becomes a formula."""
    if ending == ".parquet":
        frame.write_parquet(path)
    elif ending == ".xlsx":
        _write_excel(frame, path)
    else:
        text = pl.col(pl.String)
        risky = text.str.contains(r"^'*[=+\-@]") & ~text.str.contains(f"^{NUMBER}$")
        guarded = pl.when(risky).then(text.str.replace("^", "'")).otherwise(text)
        frame.with_columns(guarded).write_csv(path, separator="\t" if ending == ".tsv" else ",")


def _write_excel(frame: pl.DataFrame, path: Path) -> None:
    from xlsxwriter import Workbook

    if len(frame) >= _EXCEL_ROWS:
        raise ModelError(f"{len(frame):,} rows are too many for a sheet; use .csv or .parquet")
    with path.open("wb") as file, Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([frame.columns, *frame.iter_rows()]):
            for column, cell in enumerate(cells):
                # A sheet has no infinity, and keeps 15 digits of an integer.
                odd = isinstance(cell, float) and not np.isfinite(cell)
                if odd or isinstance(cell, str) or (isinstance(cell, int) and abs(cell) > 1e15):
                    sheet.write_string(row, column, str(cell))
                elif cell is not None:
                    sheet.write(row, column, cell)
