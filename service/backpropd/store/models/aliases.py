"""Moves an alias, inside a transaction that holds its model's lock."""

import sqlalchemy as sa

from backprop import compatibility
from backprop import v1 as pb
from backprop.errors import FailedPrecondition, InvalidArgument, NotFound
from backprop.text import percent
from backprop.views import View
from backpropd.config.names import Reference
from backpropd.store.database.schema import promotions, versions
from backpropd.store.events import record_event
from backpropd.store.models.versions import lock_model, resolve
from backpropd.store.scope import Scope

_FORCE = pb.Remedy(condition="to promote it anyway", option="force", values=["true"])


class Alias:
    """One alias, which may not exist yet. It takes the model's lock, and serves for one change."""

    def __init__(self, connection: sa.Connection, scope: Scope, model: str, name: str) -> None:
        lock_model(connection, scope, model)
        self._connection = connection
        self._scope = scope
        self._model = model
        self._name = name
        self._history = scope.owns(promotions) & (promotions.c.model == model) & (promotions.c.alias == name)
        self._newest_first = sa.select(promotions).where(self._history).order_by(promotions.c.seq.desc())
        self._current = connection.execute(self._newest_first.limit(1)).first()

    def promote(self, number: int, share: float, *, force: bool, replaces: int) -> None:
        """Raises FailedPrecondition if a gate refuses the version."""
        if not 0 < share <= 1:
            raise InvalidArgument(
                f"the share must be above 0 and at most 1, such as 0.1, not {share:g}", "share"
            )
        current = self._current
        if replaces and (current is None or current.number != replaces):
            problem = f"{self._model}@{self._name} does not point at {self._model}@{replaces} any more"
            raise FailedPrecondition(f"{problem}; compare with the version that it has now", "replaces")
        breaks_callers = self._check_callers(number, force)
        detail = self._set_version(number) if share == 1 else self._set_canary(number, share)
        if detail:
            self._record(pb.ACTION_PROMOTE, number, f"{detail}, by force" if breaks_callers else detail)

    def roll_back(self) -> None:
        """Raises FailedPrecondition if there is neither a canary nor an earlier version."""
        now = resolve(self._connection, self._scope, Reference(self._model, alias=self._name), "alias")
        if ended := self._end_canary():
            self._record(pb.ACTION_ROLLBACK, now.number, f"{self._name}, ending the canary {ended}")
            return
        others = self._newest_first.where(promotions.c.number != now.number)
        earlier = self._connection.execute(others.limit(1)).first()
        if earlier is None:
            raise FailedPrecondition(f"{self._model}@{self._name} has no version before {now.name}", "alias")
        self._connection.execute(sa.delete(promotions).where(self._history, promotions.c.seq > earlier.seq))
        self._record(pb.ACTION_ROLLBACK, earlier.number, f"{self._name}, in place of {now.name}")

    def delete(self) -> None:
        if self._current is None:
            raise NotFound(f"model {self._model!r} has no alias {self._name!r}", "alias")
        self._connection.execute(sa.delete(promotions).where(self._history))
        self._record(pb.ACTION_UNALIAS, self._current.number, self._name)

    def _check_callers(self, number: int, force: bool) -> bool:
        """Whether the version would break the alias's callers. Unless it is forced, that is refused."""
        if self._current is None:
            return False
        new = self._version(number)
        breaking = compatibility.breaking_changes(self._version(self._current.number), new)
        if breaking and not force:
            problem = f"{new.name} would break the callers of {self._model}@{self._name}"
            raise FailedPrecondition(f"{problem}: {'; '.join(breaking)}", "force", [_FORCE])
        return bool(breaking)

    def _set_version(self, number: int) -> str:
        """Returns the event's detail, which is empty if nothing changed."""
        current = self._current
        ended = self._end_canary()
        is_same = current is not None and current.number == number
        if is_same and not ended:
            return ""
        details = [self._name]
        if not is_same:
            row = {
                "project": self._scope.project,
                "model": self._model,
                "alias": self._name,
                "number": number,
            }
            self._connection.execute(sa.insert(promotions), row)
            if current:
                details.append(f"in place of {self._model}@{current.number}")
        if current and ended and current.canary != number:
            details.append(f"ending the canary {ended}")
        return ", ".join(details)

    def _set_canary(self, number: int, share: float) -> str:
        """Returns the event's detail, which is empty if nothing changed."""
        current = self._current
        alias = f"{self._model}@{self._name}"
        if current is None:
            raise FailedPrecondition(
                f"{alias} has no version for the other calls; promote one first", "share"
            )
        if current.number == number:
            raise FailedPrecondition(f"{alias} already points at {self._model}@{number}", "share")
        if (current.canary, current.share) == (number, share):
            return ""
        this_row = sa.update(promotions).where(promotions.c.seq == current.seq)
        self._connection.execute(this_row.values(canary=number, share=share))
        return f"{self._name}, for {percent(share)} of its calls, beside {self._model}@{current.number}"

    def _end_canary(self) -> str:
        """Returns the canary's name, if there was one."""
        if self._current is None or self._current.canary is None:
            return ""
        self._connection.execute(sa.update(promotions).where(self._history).values(canary=None, share=None))
        return f"{self._model}@{self._current.canary}"

    def _version(self, number: int) -> View:
        query = sa.select(versions.c.record).where(
            self._scope.owns(versions), versions.c.model == self._model, versions.c.number == number
        )
        return View(pb.Version.FromString(self._connection.execute(query).scalar_one()))

    def _record(self, action: pb.Action, number: int, detail: str) -> None:
        resource = f"{self._model}@{number}"
        record_event(self._connection, self._scope, action, resource, model=self._model, detail=detail)
