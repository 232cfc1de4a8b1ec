"""One error for all that is wrong with a table's columns, with the options that would settle each."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backpropd.tables.parse.cell_reader import BadCell

MAX_ADVISED = 20  # words or lines in one remedy
_MAX_LISTED = 10


class Problem(NamedTuple):
    column: str
    message: str
    remedies: Sequence[pb.Remedy] = ()


def kind_remedy(column: str, kind: str, condition: str = "") -> pb.Remedy:
    return pb.Remedy(option="kinds", column=column, values=[kind], condition=condition)


def cell_problem(column: str, place: str, fault: BadCell, others: Sequence[pb.Remedy] = ()) -> Problem:
    """A fault with remedies of its own concerns the column's style, so `missing` is not advised."""
    message = f"{place}: {fault}"
    if fault.remedies:
        return Problem(column, message, fault.remedies)
    if fault.rows > 1:
        like = ""
        if len(fault.texts) > 1:
            like = f", such as {quoted(*fault.texts[1:4]).partition(' and ')[0]}"
        message += f" (and so in {counted(fault.rows - 1, 'more row')}{like})"
    if len(fault.texts) > MAX_ADVISED or max(map(len, fault.texts)) > 100:
        return Problem(column, message, others)
    condition = "if they mean no value" if fault.texts[1:] else "if it means no value"
    missing = pb.Remedy(option="missing", column=column, values=fault.texts, condition=condition)
    return Problem(column, message, [missing, *others])


def refusal(problems: Sequence[Problem], field: str, *, with_options: bool = True) -> InvalidArgument:
    """`with_options` is false for typed rows, to which reading options do not apply."""
    listed = problems[:_MAX_LISTED]
    unlisted = [problem.column for problem in problems[_MAX_LISTED:]]
    message = "; ".join(problem.message for problem in listed)
    if len(problems) > 1:
        message = f"there are {len(problems):,} things to settle: {message}"
    if unlisted:
        message += f"; and others in {quoted(*unlisted)}"
    error = InvalidArgument(message, field, _remedies(problems) if with_options else ())
    error.column = problems[0].column
    return error


def _remedies(problems: Sequence[Problem]) -> list[pb.Remedy]:
    """Without repeats. With several problems, only the first remedy of each, so that all apply together."""
    wanted = [
        remedy
        for problem in problems
        for remedy in problem.remedies
        if len(problems) == 1 or remedy.option == problem.remedies[0].option
    ]
    words = Counter(word for remedy in wanted if remedy.option == "missing" for word in remedy.values)
    if len(problems) > _MAX_LISTED and 0 < len(words) <= MAX_ADVISED:
        everywhere = pb.Remedy(
            option="missing", values=words, condition="if that means no value in any column"
        )
        wanted = [everywhere if remedy.option == "missing" else remedy for remedy in wanted]
    return list({remedy.SerializeToString(): remedy for remedy in wanted}.values())
