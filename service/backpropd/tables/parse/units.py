"""The words after a number that say how large it is: magnitudes, and units that convert into each other."""

SECONDS = "s"
INCHES = "in"


def _by_word(sizes: dict[str, float]) -> dict[str, float]:
    return {word: size for words, size in sizes.items() for word in words.split()}


# Keys are as `_key` makes them.
_MAGNITUDES = _by_word(
    {
        "k K thousand": 1e3,
        "lakh lac": 1e5,
        "m M mn mio mil million": 1e6,
        "cr crore": 1e7,
        "b B bn billion": 1e9,
        "tn trillion": 1e12,
        "万": 1e4,
        "亿 億": 1e8,
    }
)
_DAY = 86_400
_FAMILIES = [
    _by_word(
        {
            "ms": 1e-3,
            "s sec second": 1,
            "m min minute": 60,
            "h hr hour": 3600,
            "d day": _DAY,
            "wk week": 7 * _DAY,
            "mo mon month": 365.25 / 12 * _DAY,
            "y yr year": 365.25 * _DAY,
        }
    ),
    _by_word(
        {"mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3, "in inch": 0.0254, "ft feet": 0.3048, "mi mile": 1609.344}
    ),
    _by_word({"mg": 1e-3, "g gram": 1, "kg": 1e3, "oz": 28.349523125, "lb": 453.59237}),
    _by_word({"ml": 1, "cl": 10, "l L litre liter": 1e3}),
    _by_word({"st nd rd th": 1}),
    _by_word({"kb": 1, "mb": 2**10, "gb": 2**20, "tb": 2**30}),
]


def _key(unit: str) -> str:
    """A lone letter keeps its case: 5g is a weight, and 5G is not."""
    key = unit.rstrip(".")
    if len(key) < 2:
        return key
    return key.lower().removesuffix("s") if len(key) > 2 else key.lower()


def magnitude(word: str) -> float | None:
    return _MAGNITUDES.get(_key(word))


def is_measure(unit: str) -> bool:
    return any(_key(unit) in family for family in _FAMILIES)


def conversion(unit: str, into: str) -> float | None:
    """How many of `into` make one `unit`. A plural is the same unit as its singular."""
    key = _key(unit)
    wanted = _key(into)
    if key == wanted:
        return 1
    return next((sizes[key] / sizes[wanted] for sizes in _FAMILIES if key in sizes and wanted in sizes), None)


def times(value: float, factor: float) -> float:
    """The product, rounded to 15 digits so that 1.1K is exactly 1100."""
    return value if factor == 1 else float(f"{value * factor:.15g}")
