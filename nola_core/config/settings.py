"""The settings in force. From the outside in: the config file, `configure`, then each `using` block.

Each layer inherits the keys that it does not set. The file loads once, when the first ask needs it.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, cast

from nola_core import runs
from nola_core.concurrency import threads
from nola_core.config import blocks, discovery
from nola_core.errors import Misuse, NolaError
from nola_core.models.protocol import DEFAULT_TIMEOUT, Model
from nola_core.options import is_count, is_duration

if TYPE_CHECKING:
    from nola_core.observe.events import Event
    from nola_core.observe.receipts import Receipt


F = TypeVar("F", bound=Callable[..., Any])


class _ConfigOptions(TypedDict, total=False):
    force_model: Model | str | None
    system: str | None
    timeout: float
    max_turns: int
    max_corrections: int
    observers: Iterable[Callable[[Event], object]]
    send_secrets: Iterable[str]


class Keys(_ConfigOptions, total=False):
    model: Model | Mapping[str, Model]


interceptors: list[Callable[[Model, str], Model]] = []
"""Each gets the model that an ask picked, and its name, and returns the model to use. They apply to the whole process
and beat `force_model`, which is how a dry run and the ledger fixture make sure that nothing is sent."""


def _refuse_to_send(model: Model, name: str) -> Model:
    raise NolaError("NOLA3036", "a dry run ends at its first ask", hint="run without --dry-run to send it")


if os.environ.get("NOLA_DRY_RUN"):  # Inherited from `nola run --dry-run`, which swaps this for one that prints.
    interceptors.append(_refuse_to_send)


class Config:
    """Checked settings. It is never changed: `replace` makes another."""

    def __init__(self) -> None:
        self.models: dict[str, Model] = {}
        self.force_model: Model | None = None
        self.force_name = ""
        self.system: str | None = None
        self.timeout = DEFAULT_TIMEOUT
        self.max_turns = 10
        self.max_corrections = 1
        self.observers: tuple[Callable[[Event], object], ...] = ()
        self.send_secrets: frozenset[str] = frozenset()

    def replace(self, **keys: Unpack[Keys]) -> Config:
        config = Config()
        vars(config).update(vars(self), **{"models" if k == "model" else k: v for k, v in _checked(keys).items()})
        if "force_model" in keys:
            config.force_name = ""
            if isinstance(name := keys["force_model"], str):
                config.force_model, config.force_name = config._named(name), name
        return config

    def pick(self, wanted: Model | str | None) -> tuple[Model, str]:
        """The model for an ask, and its name in the config. Every ask gets its model here."""
        model, name = self._configured(wanted)
        for intercept in interceptors:
            model = intercept(model, name)
        return model, name

    def _configured(self, wanted: Model | str | None) -> tuple[Model, str]:
        if self.force_model is not None:
            return self.force_model, self.force_name or (wanted if isinstance(wanted, str) else "default")
        if wanted is None or isinstance(wanted, str):
            name = "default" if wanted is None else wanted
            return self._named(name), name
        return wanted, next((name for name, model in self.models.items() if model is wanted), "default")

    def _named(self, name: str) -> Model:
        if name in self.models:
            return self.models[name]
        if not self.models:
            raise _no_config()
        import difflib

        near = difflib.get_close_matches(name, self.models, n=1)
        raise NolaError(
            "NOLA3004",
            f"the config has no model named `{name}`; it has {', '.join(self.models)}",
            hint=f"did you mean `{near[0]}`?" if near else f'name it there: model={{"default": ..., "{name}": ...}}',
        )


def define_config(model: Model | Mapping[str, Model], **options: Unpack[_ConfigOptions]) -> Config:
    """What `nola.config.py` sets `config` to. `model` is one model, or a mapping of names with a "default"."""
    return Config().replace(model=model, **options)


def load_config(path: str | os.PathLike[str]) -> Config:
    config = discovery.run_config_file(path)
    if not isinstance(config, Config):
        hint = "end it with: config = define_config(model=...)"
        raise NolaError("NOLA3003", "the file does not set `config`", hint=hint, path=os.path.abspath(path))
    return config


def is_offline() -> bool:
    """Whether NOLA_OFFLINE forbids reaching any other machine."""
    return os.environ.get("NOLA_OFFLINE", "").strip().lower() not in ("", "0", "false", "no")


def is_model(value: object) -> bool:
    return not isinstance(value, type) and all(hasattr(value, part) for part in ("name", "supports", "complete"))


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "model": (
        lambda models: "default" in models and all(map(is_model, models.values())),
        'a model such as openai("..."), or a mapping of names to models with a "default"',
    ),
    "force_model": (lambda v: v is None or isinstance(v, str) or is_model(v), "a model, or the name of one"),
    "system": (lambda v: v is None or isinstance(v, str), "a str"),
    "timeout": (is_duration, "a number of seconds above 0"),
    "max_turns": (lambda v: is_count(v, 1), "a whole number, 1 or more"),
    "max_corrections": (lambda v: is_count(v, 0), "a whole number, 0 or more"),
    "observers": (lambda v: isinstance(v, tuple) and all(map(callable, v)), "a list of functions"),
    "send_secrets": (lambda v: isinstance(v, frozenset) and all(isinstance(n, str) for n in v), "a list of names"),
}


def _checked(given: Mapping[str, Any]) -> dict[str, Any]:
    keys = dict(given)
    if "model" in keys:
        keys["model"] = dict(keys["model"]) if isinstance(keys["model"], Mapping) else {"default": keys["model"]}
    if isinstance(keys.get("observers"), Iterable):
        keys["observers"] = tuple(keys["observers"])
    if isinstance(keys.get("send_secrets"), list | tuple | set):
        keys["send_secrets"] = frozenset(keys["send_secrets"])
    for key, value in keys.items():
        if key not in _RULES:
            raise Misuse("NOLA3003", f"`{key}` is not a config key", hint=f"the keys are {', '.join(_RULES)}")
        fits, wanted = _RULES[key]
        if not fits(value):
            raise Misuse("NOLA3003", f"the config's `{key}` is not valid", hint=f"set it to {wanted}")
    return keys


def _no_config() -> NolaError:
    hint = "write one with `nola create --add`, name one in NOLA_CONFIG, or call configure(model=...)"
    with contextlib.suppress(OSError):  # The working directory may be gone.
        if near := discovery.find_config(os.curdir):
            hint = f"a config is code, so one in the working directory loads only if you name it: NOLA_CONFIG={near}"
    message = f"no model is set: there is no {discovery.CONFIG_FILE} in or above this module or the entry script"
    return NolaError("NOLA3003", message, hint=hint)


class ConfigLayer:
    """One `using` block, or at the root, what `configure` set."""

    def __init__(self, keys: dict[str, Any], parent: ConfigLayer | None = None) -> None:
        self.keys = keys
        self.parent = parent
        self.session: dict[Any, Any] = {}
        self.collectors: tuple[list[Receipt], ...] = ([], *parent.collectors) if parent else ()
        self._built: tuple[Config, dict[str, Any], Config] | None = None

    def config(self) -> Config:
        base = self.parent.config() if self.parent else _file_config()
        built = self._built
        if built is None or built[0] is not base or built[1] is not self.keys:
            config = base.replace(**self.keys)
            if self.parent:  # A block adds its observers to those that are in force.
                config.observers = (*base.observers, *(new for new in config.observers if new not in base.observers))
            built = self._built = base, self.keys, config
        return built[2]

    def all_keys(self) -> list[dict[str, Any]]:
        """What each layer down to this one sets, outermost first."""
        return [*(self.parent.all_keys() if self.parent else ()), self.keys]


_shared = [ConfigLayer({})]
_local: contextvars.ContextVar[ConfigLayer | None] = contextvars.ContextVar("nola_layer", default=None)
_file: list[Config] = []
_file_lock = threading.RLock()
_NO_FILE = Config()
_searched_from: set[str] = set()


def _file_config() -> Config:
    if not _file:
        with _file_lock:
            if not _file:
                path = discovery.find_config()
                _file.append(load_config(path) if path else _NO_FILE)
    return _file[0]


def also_search_from(source: str) -> None:
    """Under a server such as uvicorn the entry script is not the user's, so look from the module that asks too."""
    if source in _searched_from:
        return
    with _file_lock:
        if _file_config() is _NO_FILE and (path := discovery.find_config_near(source)):
            _file[0] = load_config(path)
        _searched_from.add(source)


def _renew_lock() -> None:
    global _file_lock
    _file_lock = threading.RLock()


threads.after_fork(_renew_lock)


def current_layer() -> ConfigLayer:
    return _local.get() or _shared[-1]


def active_or_none() -> Config | None:
    config = current_layer().config()
    return config if config.models or config.force_model else None


def forget_file() -> None:
    """Look for the config file again at the next ask, as when one process runs the tests of several projects."""
    _file.clear()
    _searched_from.clear()


def reset() -> None:
    """Forget the config file and what `configure` set."""
    forget_file()
    _shared[0].keys, _shared[0].session = {}, {}


def configure(**keys: Unpack[Keys]) -> None:
    """Set config keys for the rest of the process, and start a new run."""
    root = _shared[0]
    root.keys, root.session = {**root.keys, **_checked(keys)}, {}
    runs.restart()


def using(*, all_threads: bool = False, **keys: Unpack[Keys]) -> SettingsBlock:
    """Set config keys for a block, and collect the receipt of each ask in it as that ask ends."""
    return SettingsBlock(_checked(keys), all_threads)


class SettingsBlock:
    """A block's settings live in a context variable, so it refuses to start where they would not hold."""

    def __init__(self, keys: dict[str, Any], all_threads: bool) -> None:
        self._keys, self._all_threads = keys, all_threads
        self._unused = threading.Lock()

    def __call__(self, function: F) -> F:
        """As a decorator: each call of the function gets a block of its own."""
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise blocks.does_not_hold("decorates a generator, whose body runs after the block has ended")

        def blocking(*args: Any, **kwargs: Any) -> Any:
            with SettingsBlock(self._keys, self._all_threads):
                result = function(*args, **kwargs)
            if inspect.isawaitable(result):
                raise blocks.does_not_hold("decorates a function whose result runs after the block has ended")
            return result

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            with SettingsBlock(self._keys, self._all_threads):
                return await function(*args, **kwargs)

        return cast(F, functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else blocking))

    def __enter__(self) -> list[Receipt]:
        if not self._unused.acquire(blocking=False):
            raise blocks.does_not_hold("has been entered before; call using(...) anew for each `with`")
        self._may_move = self._all_threads or blocks.check_entry(sys._getframe(1))
        self._layer = ConfigLayer(self._keys, current_layer())
        self._token = _local.set(self._layer)
        if self._all_threads:
            _shared.append(self._layer)
        return self._layer.collectors[0]

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._all_threads:
            _shared.remove(self._layer)
        innermost = _local.get()
        try:
            _local.reset(self._token)
        except ValueError:  # The context that entered the block is out of reach, so empty the layer that it holds.
            self._layer.keys = {}
            if kind is None and not self._may_move:
                raise blocks.does_not_hold("was entered in one thread or task, and left in another") from None
        else:
            if innermost is not self._layer:  # A block that was entered later is still open.
                self._layer.keys = {}
                _local.set(innermost)


@contextlib.contextmanager
def inside(layer: ConfigLayer) -> Iterator[list[Receipt]]:
    token = _local.set(layer)
    try:
        yield layer.collectors[0]
    finally:
        _local.reset(token)


def secrets_to_send() -> frozenset[str]:
    return current_layer().config().send_secrets
