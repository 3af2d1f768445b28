"""The expression functions. Importing a module here registers the functions that it declares."""

from functools import lru_cache
from importlib import import_module

from shared.expressions.functions.registry import FUNCTIONS, Function

__all__ = ["Function", "all_functions", "find_function"]

# Searched in order and imported on demand, so the commonest come first and a small run starts sooner.
_MODULES = (
    "context",
    "collections",
    "logic",
    "strings",
    "arithmetic",
    "encodings",
    "timestamps",
    "conversions",
    "markup",
)


@lru_cache(maxsize=256)
def find_function(name: str) -> Function | None:
    """`name` is in lower case."""
    for each in _MODULES:
        module = import_module(f"{__name__}.{each}")
        # A function of a later module may be there already, while another thread is still importing that module.
        if name in FUNCTIONS and FUNCTIONS[name].implementation.__module__ == module.__name__:
            return FUNCTIONS[name]
    return FUNCTIONS.get(name)


def all_functions() -> list[Function]:
    for each in _MODULES:
        import_module(f"{__name__}.{each}")
    return sorted(FUNCTIONS.values(), key=lambda function: function.name)
