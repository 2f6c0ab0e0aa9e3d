"""Values of other libraries as built-in dicts and lists: tables, arrays, database rows and record classes.

No library is imported here. One that the program has not imported cannot have made the value. A result may still hold
foreign values, such as the dates in a table, and the caller converts those in turn.
"""

import dataclasses
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

MAX_ITEMS = 5_000_000
_RENAME_COLUMN = "rename one of them; in a query, with AS"


class Unsendable(Exception):
    """A value has no JSON form. `what` completes a sentence whose subject is the value's name."""

    def __init__(self, what: str, hint: str) -> None:
        self.what, self.hint = what, hint


class TooLarge(Exception):
    """A value is past a limit. `what` is as for `Unsendable`."""

    def __init__(self, what: str = f"holds more than {MAX_ITEMS:,} items") -> None:
        self.what = what


class Attributes(dict[str, Any]):
    """An object's attributes. Unlike a dict's key, a name here is private if it starts with an underscore."""


def as_builtin(value: Any) -> Any:
    """The value one step closer to JSON, or the very same object if it is of no kind that is known here."""
    kind = type(value)
    convert = _BY_PACKAGE.get(kind.__module__.partition(".")[0])
    if convert and (converted := convert(value)) is not value:
        return converted
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return _row(value._fields, value)
    if isinstance(value, Mapping | list | tuple | deque | Set):  # Even if it is a dataclass too, its items matter.
        return value
    if dataclasses.is_dataclass(value):
        return _attributes(value, [field.name for field in dataclasses.fields(value)])
    if hasattr(kind, "__attrs_attrs__"):
        return _attributes(value, [field.name for field in kind.__attrs_attrs__])
    if hasattr(kind, "__struct_fields__"):  # msgspec
        return _attributes(value, kind.__struct_fields__)
    if is_sqlalchemy_row(value):
        return loaded_columns(value)
    if _is_instance(value, "django.db.models", "Model"):
        return _django_row(value)
    if _is_instance(value, "django.db.models", "QuerySet"):
        return _loading("a QuerySet", lambda: list(value))
    if _is_instance(value, "pandas", "DataFrame"):  # A subclass from another package, as geopandas has.
        return _pandas(value)
    return value


def is_table_or_row(value: Any) -> bool:
    return (
        type(value).__module__.partition(".")[0] in ("numpy", "pandas", "polars")
        or is_sqlalchemy_row(value)
        or _is_instance(value, "django.db.models", "Model")
        or _is_instance(value, "django.db.models", "QuerySet")
    )


def _is_instance(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _attributes(value: Any, names: Iterable[str]) -> Attributes:
    if is_sqlalchemy_row(value):
        return _loaded(value, names)
    return Attributes({name: getattr(value, name, None) for name in names})  # An `init=False` field may be unset.


def _row(names: Sequence[Any], cells: Iterable[Any]) -> dict[Any, Any]:
    row = dict(zip(names, cells, strict=True))
    if len(row) < len(names):
        [(name, _)] = Counter(names).most_common(1)
        raise Unsendable(f"has two columns named `{name}`", _RENAME_COLUMN)
    return row


def _check_size(size: int) -> None:
    if size > MAX_ITEMS:
        raise TooLarge


# Databases


def _driver_row(value: Any) -> Any:
    is_row = hasattr(value, "keys") and not isinstance(value, Mapping)
    return _row(list(value.keys()), value) if is_row else value


def _sqlalchemy(value: Any) -> Any:
    if _is_instance(value, "sqlalchemy", "Row"):
        return _row(value._fields, value) if value._fields else tuple(value)
    if _is_instance(value, "sqlalchemy", "RowMapping"):
        return _row(list(value.keys()), value.values())
    return value


def is_sqlalchemy_row(value: Any) -> bool:
    """Whether this is an instance of a mapped class, which includes a SQLModel table."""
    return hasattr(type(value), "__mapper__") and "sqlalchemy" in sys.modules


def loaded_columns(row: Any) -> Attributes:
    """The columns of a mapped instance. Reading one loads it, if it was deferred or a commit expired it."""
    return _loaded(row, row.__mapper__.column_attrs.keys())


def _loaded(row: Any, names: Iterable[str]) -> Attributes:
    kind, columns = row.__class__.__name__, Attributes()
    for name in names:
        columns[name] = _loading(f"`{kind}.{name}`", getattr, row, name)
    return columns


def _loading(what: str, load: Callable[..., Any], *args: Any) -> Any:
    try:
        return load(*args)
    except Exception as error:  # Only its class is named, as a database's error quotes the query and its parameters.
        raise Unsendable(
            f"holds {what}, which is not loaded and could not be loaded here ({type(error).__name__})",
            "load it before the ask: refresh the row, or run the query, while its session is open",
        ) from error


def _django_row(row: Any) -> Attributes:
    fields = row._meta.concrete_fields
    columns = _loaded(row, [field.attname for field in fields])
    for field in fields:
        if field.choices and isinstance(number := columns[field.attname], int | float):
            columns[field.attname] = dict(field.flatchoices).get(number, number)  # As for a numbered enum.
    added = {name: item for name, item in vars(row).items() if name[0] != "_" and name not in columns}
    columns.update({name: item for name, item in added.items() if not hasattr(row.__class__, name)})  # `annotate`
    return columns


def _django(value: Any) -> Any:
    if _is_instance(value, "django.db.models.fields.files", "FieldFile"):
        return value.name or None
    if _is_instance(value, "django.utils.functional", "Promise"):  # A text that is translated when it is read.
        return str(value)
    return value


# Arrays and tables


def _numpy(value: Any) -> Any:
    numpy = sys.modules["numpy"]
    if isinstance(value, numpy.dtype):
        return str(value)
    if not isinstance(value, numpy.ndarray | numpy.generic):
        return value
    _check_size(value.size)
    dtype = value.dtype
    if value.ndim and (dtype.names or dtype.kind in "mM"):
        return list(value)
    if dtype.names:
        return {name: value[name] for name in dtype.names}
    converted = value.tolist()
    if dtype.kind in "mM" and isinstance(converted, int):  # Python has no such unit: nanoseconds, say, or months.
        if numpy.datetime_data(dtype)[0] == "ns" and converted % 1000 == 0:
            return value.astype(f"{dtype.kind}8[us]").tolist()
        return str(value)
    return float(converted) if isinstance(converted, numpy.floating) else converted  # A long double stays one.


def _pandas(value: Any) -> Any:
    pandas = sys.modules["pandas"]
    if value is pandas.NaT or value is pandas.NA:
        return None
    if isinstance(value, pandas.Timestamp | pandas.Timedelta):
        nanoseconds = value.nanosecond if isinstance(value, pandas.Timestamp) else value.nanoseconds
        return value.isoformat() if nanoseconds else value
    if isinstance(value, pandas.Period | pandas.Interval | pandas.api.extensions.ExtensionDtype):
        return str(value)
    if isinstance(value, pandas.DataFrame):
        return _pandas_rows(value)
    if isinstance(value, pandas.Series):
        return _pandas_series(value)
    if isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        _check_size(len(value))
        return _cells(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):  # From `itertuples`.
        return _row(value._fields, _cells(value))
    return value


def _pandas_rows(frame: Any) -> list[dict[Any, Any]]:
    _check_size(frame.size + len(frame))
    names = list(frame.columns)
    columns = [_cells(column) for _, column in frame.items()]
    if not _only_counts(index := frame.index):
        for level in reversed(range(index.nlevels)):
            name, labels = index.names[level], _cells(index.get_level_values(level))
            if name is None:
                name = "index" if index.nlevels == 1 else f"level_{level}"
            if name in names and columns[names.index(name)] == labels:  # As after `set_index(..., drop=False)`.
                continue
            names.insert(0, f"{name} (index)" if name in names else name)
            columns.insert(0, labels)
    return [_row(names, cells) for cells in zip(*columns, strict=True)]


def _pandas_series(series: Any) -> Any:
    _check_size(len(series))
    index, name = series.index, series.name
    if _only_counts(index):
        cells: Any = _cells(series)
    elif index.nlevels == 1 and index.name is None and index.is_unique:
        cells = OrderedDict(zip(index, _cells(series), strict=True))  # It may be a ranking.
    else:
        return _pandas_rows(series.to_frame("value" if name is None else name))
    # A row is named by its label in the frame. A number there is most often just its position.
    return cells if name is None or sys.modules["pandas"].api.types.is_integer(name) else {name: cells}


def _only_counts(index: Any) -> bool:
    """Whether the labels are just 0, 1, 2 and so on, and so say nothing."""
    return index.names == [None] and bool(index.equals(sys.modules["pandas"].RangeIndex(len(index))))


def _cells(cells: Iterable[Any]) -> list[Any]:
    """In pandas, NaN means that a value is missing."""
    floats = (float, sys.modules["numpy"].floating)
    return [None if isinstance(cell, floats) and cell != cell else cell for cell in cells]


def _polars(value: Any) -> Any:
    polars = sys.modules["polars"]
    if isinstance(value, polars.DataFrame):
        _check_size(value.height * (value.width + 1))
        return value.to_dicts()
    if isinstance(value, polars.Series):
        _check_size(len(value))
        return {value.name: value.to_list()} if value.name else value.to_list()
    if isinstance(value, polars.DataType):
        return str(value)
    if isinstance(value, polars.LazyFrame):
        raise Unsendable("is or holds a LazyFrame, which has no rows yet", "call .collect() on it")
    return value


_BY_PACKAGE: dict[str, Callable[[Any], Any]] = {
    "asyncpg": _driver_row,
    "django": _django,
    "numpy": _numpy,
    "pandas": _pandas,
    "polars": _polars,
    "psycopg2": _driver_row,
    "sqlalchemy": _sqlalchemy,
    "sqlite3": _driver_row,
}
