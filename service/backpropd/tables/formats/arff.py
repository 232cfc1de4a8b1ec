"""Weka's ARFF: CSV below a list of its columns. SciPy's parser refuses texts, accents and stray spaces."""

import re
from functools import partial

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.config.limits import Limits
from backpropd.config.pace import pace
from backpropd.tables.formats.converters import LONGEST_ROW
from backpropd.tables.formats.decoding import TextFile
from backpropd.tables.formats.delimited import delimited_table
from backpropd.tables.formats.dialect import Dialect
from backpropd.tables.formats.header import Layout
from backpropd.tables.formats.raw_table import Table

_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'([^']+)'|"([^"]+)"|([^\s{]+))""", re.IGNORECASE)


def open_arff(text: TextFile, options: pb.ReadOptions, limits: Limits) -> Table:
    names, data_line, rows = [], 0, ""
    with text.path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(partial(file.readline, LONGEST_ROW), ""), 1):
            pace()
            if attribute := _ATTRIBUTE.match(line):
                names.append("".join(attribute.groups(""))[:1000])
                limits.check("columns", len(names), "columns")
            elif line.strip().lower().startswith("@data"):
                data_line, rows = number, re.sub("(?m)^%.*", "", file.read(2**16))
                break
    if not names or not data_line:
        raise InvalidArgument("the file cannot be read as ARFF: it lacks @attribute or @data", "data")
    if rows.lstrip().startswith("{"):
        raise InvalidArgument("the file is sparse ARFF; save it as dense ARFF or as CSV", "data")
    opened = re.findall(r"""(?m)(?:^|,) ?(['"])""", rows)
    dialect = Dialect(",", max("'\"", key=opened.count), "\\", padded=True, ignored=("%", "@"))
    layout = Layout(names, True, data_line + 1, 0, [], [], len(names), is_uneven=False, has_comments=False)
    return delimited_table(text, dialect, layout, options, limits)
