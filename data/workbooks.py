"""Reading a table from a workbook (xlsx, xls or ods), and writing one as xlsx."""

import io
from typing import Any, NamedTuple

import pandas as pd

from induct.data import validation
from induct.data.escaping import MAX_SPREADSHEET_DIGITS, protect, tidy_cells, unprotect
from induct.data.frames import MAX_EXACT_INTEGER, frame_of
from induct.data.headers import MAX_HEAD_ROWS, find_header
from induct.data.labels import text_of

# Excel's own limits.
MAX_ROWS = 2**20
MAX_CELL_LENGTH = 2**15 - 1


class Sheet(NamedTuple):
    """A sheet's name, its rows indexed by their numbers, and the number of its header's row."""

    name: str
    frame: pd.DataFrame
    header_row: int


def parse_workbook(data: bytes, name: str, sheet: str | None) -> Sheet:
    """The sheet called `sheet`, or else the only visible one that holds a table."""
    import python_calamine as calamine

    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        if sheet is None:
            sheet = _only_table(book, name)
        elif str(sheet) not in book.sheet_names:
            raise ValueError(f"{name}: {validation.unknown('sheet', sheet, book.sheet_names)}")
        cells = book.get_sheet_by_name(str(sheet), load_merged_cells=False)
        rows: list[list[Any]] = cells.to_python(skip_empty_area=False, preserve_errors=True)
    except calamine.CalamineError as error:
        raise ValueError(f"{name} is not a workbook, or is damaged or locked: {error}") from None
    if (header := find_header(rows)) is None:
        raise ValueError(f"The sheet {sheet!r} of {name} is empty.")
    numbered = {
        number: [cell.value if isinstance(cell, calamine.CellError) else cell for cell in row]
        for number, row in enumerate(rows[header + 1 :], header + 2)
        if any(str(cell).strip() for cell in row)
    }
    names = [unprotect(text_of(cell).strip()) for cell in rows[header]]
    columns = {
        position: _tidy_column([row[position] for row in numbered.values()])
        for position, column in enumerate(names)
        if column
    }
    frame = frame_of(columns, name).set_axis(list(filter(None, names)), axis=1)
    return Sheet(str(sheet), frame.set_axis(list(numbered)), header + 1)


def _only_table(book: Any, name: str) -> str:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    widths = {}
    for sheet in book.sheets_metadata:
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
            cells = book.get_sheet_by_name(sheet.name, load_merged_cells=False)
            rows = cells.to_python(nrows=MAX_HEAD_ROWS)
            if (header := find_header(rows)) is not None:
                has_rows = len(rows) > header + 1
                widths[sheet.name] = sum(cell != "" for cell in rows[header]) if has_rows else 0
    # Beside a wider table, a single column is taken for notes.
    tables = [sheet for sheet, width in widths.items() if width > 1] or list(widths)
    if not tables:
        raise ValueError(f"{name} is empty.")
    if len(tables) > 1:
        raise ValueError(
            f"{name} has tables on the sheets {validation.listing(tables)}. Choose one with "
            f"sheet={tables[0]!r} (--sheet {tables[0]!r}), or save it as a file of its own."
        )
    return tables[0]


def _tidy_column(cells: list[Any]) -> list[Any]:
    """Texts as a text file would give them, None for blanks, and integers for whole numbers."""
    texts = list({cell for cell in cells if isinstance(cell, str)})
    tidied = zip(texts, tidy_cells(texts), strict=True)
    labels = {text: unprotect(tidy) or None for text, tidy in tidied}

    def value(cell: Any) -> Any:
        if isinstance(cell, float) and cell.is_integer() and abs(cell) < MAX_EXACT_INTEGER:
            return int(cell)
        return labels[cell] if isinstance(cell, str) else cell

    return list(map(value, cells))


def workbook_bytes(frame: pd.DataFrame) -> bytes:
    """The table as an xlsx file, in which no text is a formula, a link or a number."""
    import xlsxwriter

    if len(frame) >= MAX_ROWS:
        raise ValueError(
            f"A sheet holds {MAX_ROWS - 1:,} rows below its header, not {len(frame):,}. "
            "Write CSV or Parquet."
        )
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for column, (name, cells) in enumerate(frame.items()):
            for row, cell in enumerate([text_of(name), *cells.tolist()]):
                if not pd.isna(cell):
                    _write_cell(sheet, row, column, cell)
    return output.getvalue()


def _write_cell(sheet: Any, row: int, column: int, cell: Any) -> None:
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, int | float) and abs(cell) < 10**MAX_SPREADSHEET_DIGITS:
        sheet.write_number(row, column, cell)
    else:
        text = str(cell)
        # A cell has its own type, so apostrophes are needed only where reading would change it.
        text = text if unprotect(text.strip()) == text else protect(text)
        if len(text) > MAX_CELL_LENGTH:
            raise ValueError(f"{text[:20]!r}... is too long for a cell. Write CSV or Parquet.")
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take it for markup. In pieces, it is escaped.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, column, text)
