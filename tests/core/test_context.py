import inspect
import typing

import pytest

from backpropd.core.context import RequestContext
from backpropd.core.service import Service

SERVICES = [kind for kind in typing.get_type_hints(Service).values() if str(kind).endswith("Service'>")]


@pytest.mark.parametrize("service", SERVICES)
def test_every_operation_takes_the_request_context_first(service):
    operations = [
        function
        for name, function in inspect.getmembers(service, inspect.isfunction)
        if not name.startswith("_") and name != "drain"
    ]
    assert operations
    for operation in operations:
        _, first, *_ = inspect.signature(operation).parameters.values()
        assert first.annotation is RequestContext, operation.__qualname__
