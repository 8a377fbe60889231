"""The error for an optional dependency that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def required(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this part of polars_vennabers needs {error.name}; "
            f'install it with: pip install "polars-vennabers[{extra}]"',
            name=error.name,
        ) from error
