"""Nola: a call to a language model as a typed expression.

Every Python in the environment imports this file at start-up, so each name loads on first use.
PYTEST_DONT_REWRITE
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from nola_core import otel as otel
    from nola_core.batches.gather import gather as gather
    from nola_core.config.settings import Config as Config
    from nola_core.config.settings import configure as configure
    from nola_core.config.settings import define_config as define_config
    from nola_core.config.settings import using as using
    from nola_core.engine.approvals import LATER as LATER
    from nola_core.engine.execution import call_key as call_key
    from nola_core.engine.execution import idempotent as idempotent
    from nola_core.engine.prompt import splice as splice
    from nola_core.engine.scopes import context as context
    from nola_core.errors import BudgetExceeded as BudgetExceeded
    from nola_core.errors import ContextOverflow as ContextOverflow
    from nola_core.errors import CutOff as CutOff
    from nola_core.errors import InvalidAnswer as InvalidAnswer
    from nola_core.errors import JournalError as JournalError
    from nola_core.errors import ModelTimeout as ModelTimeout
    from nola_core.errors import NolaError as NolaError
    from nola_core.errors import NotApproved as NotApproved
    from nola_core.errors import NotPending as NotPending
    from nola_core.errors import Paused as Paused
    from nola_core.errors import ProviderError as ProviderError
    from nola_core.errors import Refused as Refused
    from nola_core.errors import ReplayMiss as ReplayMiss
    from nola_core.errors import Retry as Retry
    from nola_core.errors import RunBusy as RunBusy
    from nola_core.errors import RunChanged as RunChanged
    from nola_core.errors import Suspended as Suspended
    from nola_core.errors import ToolFailed as ToolFailed
    from nola_core.evaluation.cases import read_cases as read_cases
    from nola_core.evaluation.intent import evaluate as evaluate
    from nola_core.import_hook import install as install
    from nola_core.intents.asks import ask as ask
    from nola_core.intents.base import Intent as Intent
    from nola_core.intents.calls import call as call
    from nola_core.intents.calls import slot as slot
    from nola_core.intents.conversation import Conversation as Conversation
    from nola_core.intents.examples import Examples as Examples
    from nola_core.intents.infer import Context as Context
    from nola_core.intents.infer import infer as infer
    from nola_core.models.prices import Usage as Usage
    from nola_core.models.protocol import Model as Model
    from nola_core.models.protocol import Reply as Reply
    from nola_core.models.protocol import Request as Request
    from nola_core.notebook import load_ipython_extension as load_ipython_extension
    from nola_core.observe.events import Event as Event
    from nola_core.observe.receipts import Receipt as Receipt
    from nola_core.schema.tool_lists import members as members
    from nola_core.schema.tools import Tool as Tool
    from nola_core.values.decisions import Choice as Choice
    from nola_core.values.decisions import Prob as Prob
    from nola_core.values.decisions import Scale as Scale
    from nola_core.values.media import File as File
    from nola_core.values.media import Image as Image
    from nola_core.values.messages import ToolCall as ToolCall


def lazy_exports(namespace: dict[str, object], homes: dict[str, str]) -> "Callable[[str], object]":
    """Make a package's `__getattr__`. `homes` maps each of its modules to the names that it exports.

    A module that is given no names is itself public.
    """
    package = namespace["__name__"]
    modules = {name: f"{package}.{module}" for module, names in homes.items() for name in names.split()}
    namespace["__all__"] = list(modules)
    namespace["__dir__"] = lambda: sorted({*namespace, *modules})

    def load(name: str) -> object:
        if name in homes and not homes[name]:
            return __import__(f"{package}.{name}", fromlist=[name])
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = namespace[name] = getattr(__import__(modules[name], fromlist=[name]), name)
        return value

    return load


_ERRORS = """BudgetExceeded ContextOverflow CutOff InvalidAnswer JournalError ModelTimeout NolaError NotApproved
NotPending Paused ProviderError Refused ReplayMiss Retry RunBusy RunChanged Suspended ToolFailed"""

if not TYPE_CHECKING:
    __getattr__ = lazy_exports(
        globals(),
        {
            "batches.gather": "gather",
            "config.settings": "Config configure define_config using",
            "engine.approvals": "LATER",
            "engine.execution": "call_key idempotent",
            "engine.prompt": "splice",
            "engine.scopes": "context",
            "errors": _ERRORS,
            "evaluation.cases": "read_cases",
            "evaluation.intent": "evaluate",
            "import_hook": "install",
            "intents.asks": "ask",
            "intents.base": "Intent",
            "intents.calls": "call slot",
            "intents.conversation": "Conversation",
            "intents.examples": "Examples",
            "intents.infer": "Context infer",
            "models.prices": "Usage",
            "models.protocol": "Model Reply Request",
            "notebook": "load_ipython_extension",
            "observe.events": "Event",
            "observe.receipts": "Receipt",
            "otel": "",
            "schema.tool_lists": "members",
            "schema.tools": "Tool",
            "values.decisions": "Choice Prob Scale",
            "values.media": "File Image",
            "values.messages": "ToolCall",
        },
    )
