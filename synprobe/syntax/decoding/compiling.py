"""How the searches are compiled. Only modules that are imported on first use may import this."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def compiled(function: FunctionT) -> FunctionT:
    """Compile on the first call, and keep the machine code beside the source or in the user's
    cache folder.

    numba notices a change only in a function's own file, so a compiled function must call none
    from another file.
    """
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # neither folder can be written to: each process compiles
        dispatcher.enable_caching()
    return cast(FunctionT, dispatcher)
