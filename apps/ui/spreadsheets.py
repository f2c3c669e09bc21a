"""CSV files that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from tempfile import SpooledTemporaryFile

from django.http import FileResponse

# Spreadsheets run a cell that begins with one of these, some also in their full-width forms.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_ROWS_AT_ONCE = 1000


def as_text(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def csv_lines(header: Iterable[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """Every string stays text. Pass an amount as a number, so that it keeps its minus sign."""
    yield "\ufeff"  # the mark tells Excel that this is UTF-8
    lines = chain([header], rows)
    while chunk := list(islice(lines, _ROWS_AT_ONCE)):
        text = io.StringIO()
        cells = ([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in chunk)
        csv.writer(text, quoting=csv.QUOTE_ALL).writerows(cells)
        yield text.getvalue()


def csv_download(name: str, lines: Iterator[str]) -> FileResponse:
    """Written out first, so that a slow download keeps no query open."""
    file = SpooledTemporaryFile(2**20)  # noqa: SIM115 - the response closes it
    for text in lines:
        file.write(text.encode())
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=name, content_type="text/csv; charset=utf-8")
