"""A deep copy of any object, with some of its parts replaced.

The copy is made by pickling in memory. That reaches exactly the parts that saving the object
would write, wherever a meta-estimator keeps them.
"""

from collections.abc import Callable
from io import BytesIO
from pickle import Pickler, Unpickler
from types import FunctionType
from typing import Any


def copy_replacing(whole: Any, kinds: tuple[type, ...], replace: Callable[[Any], Any]) -> Any:
    """A copy of `whole` that has `replace(part)` for each part that is an instance of `kinds`."""
    # By the part's id. The part is kept too, so that no other object can take over its id.
    replaced: dict[int, tuple[Any, Any]] = {}

    class Writer(Pickler):
        def persistent_id(self, part: Any) -> int | None:
            # Functions and classes are shared with the copy, so lambdas and local classes work.
            is_shared = isinstance(part, FunctionType | type)
            if not (is_shared or isinstance(part, kinds)):
                return None
            if id(part) not in replaced:
                replaced[id(part)] = part, part if is_shared else replace(part)
            return id(part)

    class Reader(Unpickler):
        def persistent_load(self, key: int) -> Any:
            return replaced[key][1]

    stream = BytesIO()
    Writer(stream).dump(whole)
    stream.seek(0)
    return Reader(stream).load()
