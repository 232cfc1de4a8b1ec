"""Infers the unit of a column's numbers, and whether suffixes such as K multiply them."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from backpropd.tables.parse.numerals import Numeral, is_currency, is_sign
from backpropd.tables.parse.units import SECONDS, conversion, is_measure, magnitude

_MAX_UNITS = 3  # that do not convert into each other; more are the ends of codes or addresses


class ColumnUnits(NamedTuple):
    unit: str
    scaled: bool
    known: frozenset[str]  # the units that surely make a quantity of a number
    likely: frozenset[str]  # and those that do if the column has many numbers


def infer_units(numerals: Mapping[str, Numeral], counts: Mapping[str, int], plain: int) -> ColumnUnits:
    """`plain` counts the rows of bare numbers that are not among the `numerals`."""
    rows = Counter({"": plain})
    for text, numeral in numerals.items():
        rows[numeral.unit] += counts[text]
    scaled = _is_scaled(numerals, rows)
    known = {unit for unit in rows if not unit or (magnitude(unit) and scaled)}
    bare = sum(rows.pop(unit) for unit in known)
    total = plain + sum(map(counts.__getitem__, numerals))

    groups: dict[str, list[str]] = {}  # by the commonest of the units that convert into each other
    for unit in sorted(rows, key=lambda unit: (unit != SECONDS, -rows[unit], unit))[:100]:
        groups.setdefault(next((first for first in groups if conversion(unit, first)), unit), []).append(unit)
    sizes = {first: sum(map(rows.__getitem__, units)) for first, units in groups.items()}
    leaders = sorted(sizes, key=lambda unit: (sizes[unit], unit), reverse=True)[:_MAX_UNITS]
    # A lone letter is as often the end of a code.
    likely = [first for first in leaders if len(first) > 1 or is_measure(first) or sizes[first] > 0.9 * total]

    unit = next(iter(leaders), "")
    if not (is_currency(unit) or (sizes.get(unit, 0) >= bare and (unit == "%" or unit in likely))):
        unit = "+" if not plain and {numeral.bound for numeral in numerals.values()} == {"+"} else ""
    if sum(map(sizes.__getitem__, leaders)) < 0.9 * rows.total():
        likely = []
    known |= {each for each in rows if is_sign(each)} | set(groups[unit] if is_measure(unit) else ())
    return ColumnUnits(
        unit, scaled, frozenset(known), frozenset(known.union(*map(groups.__getitem__, likely)))
    )


def _is_scaled(numerals: Mapping[str, Numeral], rows: Mapping[str, int]) -> bool:
    """Whether K, M and B are magnitudes. They are not in 5m (a distance), 12B (a seat) or 300 K."""
    magnitudes = {unit for unit in rows if magnitude(unit)}
    if magnitudes <= {"m", "b", "B"}:
        return bool(magnitudes) and any(map(is_currency, rows))
    return magnitudes != {"K"} or not all(text.endswith(" K") for text in numerals)
