"""Matches the caller's columns to a model's fields, by name or by position."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backprop.wire import target_names
from backpropd.tables.column_names import closest_name, is_position, positions, with_trained_names
from backpropd.tables.parse.spelling import clean, loose


class Matcher:
    def __init__(self, signature: pb.Signature) -> None:
        self._inputs = [field.name for field in signature.inputs]
        self._targets = [field.name for field in signature.targets]
        fields = sorted([*signature.inputs, *signature.targets, *signature.unused], key=lambda f: f.position)
        self._positions = {field.name: field.position for field in fields}
        keys = Counter(map(loose, self._positions))
        self._by_key = {loose(name): name for name in self._positions if keys[loose(name)] == 1}
        self._nameless = all(map(is_position, self._inputs))

        whole = list(self._positions)
        inputs = set(self._inputs)
        targets = set(self._targets)
        orders = [
            whole,
            [name for name in whole if name in inputs or name in targets],
            [name for name in whole if name not in targets],
            self._inputs,
        ]
        places = [{name: index for index, name in enumerate(order)} for order in orders]
        # Without labels, the width of the inputs and targets alone could be mistaken for another.
        self._by_width = {len(place): [place] for place in (places[0], places[2], places[3])}
        self._by_labelled_width = {len(place): [place] for place in (places[1], places[0])}

        # The training table may have had empty columns without names among its others, and new rows may too.
        if fields and (width := fields[-1].position + 1) > len(fields):
            ahead = [self._positions[name] for name in self._targets]
            shifted = {name: at - sum(other < at for other in ahead) for name, at in self._positions.items()}
            self._by_labelled_width[width] = [self._positions]
            self._by_width[width] = [self._positions]
            self._by_width.setdefault(width - len(ahead), []).append(shifted)

    def _wanted(self, labelled: bool) -> list[str]:
        return self._inputs + self._targets if labelled else self._inputs

    def _spellings(self, names: Sequence[str]) -> dict[str, list[int]]:
        """For each of the model's names, the columns that have it: exactly if any do, or else loosely."""
        exact = defaultdict(list)
        close = defaultdict(list)
        for index, name in enumerate(with_trained_names(names, self._positions)):
            if name in self._positions or (name := clean(name)) in self._positions:
                exact[name].append(index)
            elif (key := loose(name)) in self._by_key:
                close[self._by_key[key]].append(index)
        return close | exact

    def group_keys(self, keys: Sequence[str]) -> dict[str, list[str]]:
        """Groups keys by the field that they name, as records may spell one in several ways."""
        groups: dict[str, list[str]] = defaultdict(list)
        for key in keys:
            if key in self._positions:
                groups[key].insert(0, key)
            elif clean(key) in self._positions:
                groups[clean(key)].append(key)
            else:
                groups[self._by_key.get(loose(key), key)].append(key)
        return groups

    def by_name(self, names: Sequence[str], labelled: bool, field: str, *, ordered: bool = True) -> list[int]:
        """The column of each input, and then of each target if `labelled`. A model that learnt from
        nameless columns takes `ordered` ones by position, and any model takes nameless ones so."""
        found = self._spellings(names)
        nameless = self._nameless or list(names) == positions(len(names))
        if ordered and nameless and not any(name in found for name in self._inputs):
            return self.by_position(len(names), labelled, field)
        return self._pick(found, self._wanted(labelled), names, field)

    def beside_matrix(self, width: int, names: Sequence[str], labelled: bool, field: str) -> list[int]:
        """`names` are those of the columns after a matrix of that width."""
        if not names:
            return self.by_position(width, labelled, field)
        if not width or self.has_input(names):
            return self.by_name([*positions(width), *names], labelled, field)
        targets = self._pick(self._spellings(names), self._targets, names, field) if labelled else []
        return self.by_position(width, False, field) + [width + index for index in targets]

    def has_input(self, names: Sequence[str]) -> bool:
        return not self._spellings(names).keys().isdisjoint(self._inputs)

    def _pick(
        self, found: dict[str, list[int]], wanted: list[str], names: Sequence[str], field: str
    ) -> list[int]:
        for target, bare in zip(self._targets, target_names(len(self._targets)), strict=False):
            if target not in found and bare in names and bare not in self._positions:
                found[target] = [names.index(bare)]
        for name in wanted:
            if len(found.get(name, ())) > 1:
                first, second = found[name][:2]
                problem = f"the columns at positions {first} and {second} are both named {quoted(name)}"
                raise InvalidArgument(f"{problem}; rename or remove one", field)
        if absent := [name for name in wanted if name not in found]:
            claimed = {index for indexes in found.values() for index in indexes}
            others = [name for index, name in enumerate(names) if index not in claimed]
            if closest := closest_name(others, absent[0]):
                hint = f"did you mean {quoted(closest)}?"
            else:
                hint = f"the rows have {quoted(*names) or 'no columns'}"
            noun = "columns" if len(absent) > 1 else "column"
            raise InvalidArgument(f"the model needs the missing {noun} {quoted(*absent)}; {hint}", field)
        return [found[name][0] for name in wanted]

    def by_position(self, width: int, labelled: bool, field: str, blank_tail: int = 0) -> list[int]:
        """The last `blank_tail` columns are empty, so they may or may not count."""
        places = self._by_labelled_width if labelled else self._by_width
        fits = {
            tuple(place[name] for name in self._wanted(labelled))
            for fitting in range(width - blank_tail, width + 1)
            for place in places.get(fitting, ())
        }
        if len(fits) == 1:
            return list(fits.pop())
        if fits:
            raise InvalidArgument(
                "some columns may be empty ones, so it is unclear which is which; add a header", field
            )
        widths = " or ".join(map(str, sorted(places)))
        raise InvalidArgument(
            f"the rows have {counted(width, 'column')} without names, but the model takes {widths}: "
            f"{quoted(*self._wanted(labelled))}",
            field,
        )
