"""Follow symbols from file to file, for the rules that need it: what is a tool, and what is an intent."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from nola_cli.check.findings import Finding
from nola_cli.check.intent_methods import is_intent_method
from nola_cli.check.workspace import Workspace
from nola_cli.output import short_path
from nola_core.errors import NolaError

if TYPE_CHECKING:
    from nola_cli.check.analysis import Analysis

Symbol = int | None  # symbols.py describes them
_CODES = {"dropped": "NOLA2022", "tool": "NOLA2002", "part": "NOLA2002", "value": "NOLA2010"}
_DEEPEST = 100
_BUILDERS = ("nola_core.ask", "nola_core.call", "nola_core.gather")
_INTENT, _INTENT_METHOD = "<intent>", "<intent method>"


class Function(NamedTuple):
    path: str
    name: str
    number: int  # among its file's `Symbols.functions`
    parameters: list[Any]
    binding: str
    gives_intent: bool

    def without(self, positions: int, keywords: list[str]) -> "Function":
        """The same function without the parameters that `self` or `functools.partial` fills."""
        bound = [name for name, kind, _ in self.parameters[:positions] if kind == "position"] + keywords
        return self._replace(parameters=[each for each in self.parameters if each[0] not in bound], binding="static")


class _Class(NamedTuple):
    path: str
    name: str
    members: dict[str, Symbol]
    bases: list[Symbol]
    is_instance: bool = False


class _Import(NamedTuple):
    importer: str
    name: str
    level: int


class _List(list[Any]):
    """As a part of an ask, only a list holds tools. Inside one, so does any other group."""


# A str is the dotted name of something in nola_core or functools, or an intent.
Value = Function | _Class | _Import | list[Any] | str | None


def _holds_tools(subject: str, value: Value) -> bool:
    return subject == "tool" or (subject == "part" and isinstance(value, _List))


class Links:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._values: dict[tuple[str, int], Value] = {}
        self._depth = 0
        self._module = lru_cache(16)(workspace.module)

    def findings(self, path: str) -> list[Finding]:
        """What Nola's rules find in one file, before `# noqa` is applied."""
        if path not in self._workspace.using_nola:
            return []
        facts = self._workspace.tree_facts(path)
        findings = list(map(Finding.from_json, facts["findings"]))
        try:
            for index, (subject, symbol) in enumerate(facts["questions"]):
                complaints = self._complaints(subject, self._value(path, symbol), path.endswith(".pyn"))
                findings += [self._finding(path, index, *complaint) for complaint in complaints]
        except NolaError as refusal:  # A place was needed, in a tree that does not print as its source.
            findings.append(Finding(refusal.diagnostic))
        return findings

    def _finding(self, path: str, index: int, message: str, hint: str, detail: str) -> Finding:
        analysis = self._analysis(path)
        question = analysis.rules.questions[index]
        span, code = analysis.tree.span(question.node), _CODES[question.subject]
        diagnostic = self._module(path).diagnostic(*span, code, message, hint=hint, detail=detail)
        return Finding(diagnostic, tuple(analysis.rules.fixes_for(question)))

    def _analysis(self, path: str) -> "Analysis":
        """Of a file whose facts came from a tree."""
        analysis = self._module(path).analysis
        assert analysis
        return analysis

    def tools_at(self, path: str, offset: int) -> list[Function]:
        """What the entry of a tool list at this offset of the source offers."""
        analysis = self._module(path).analysis
        for question in analysis.rules.questions if analysis else ():
            if analysis and question.subject == "tool" and offset in range(*analysis.tree.span(question.node)):
                tools = self._tools(self._value(path, question.symbol), set())
                return [tool for tool in tools if isinstance(tool, Function)]
        return []

    def offered_in(self, path: str) -> list[Function]:
        """The tools that this file's asks offer."""
        questions = self._workspace.tree_facts(path)["questions"]
        values = [(subject, self._value(path, symbol)) for subject, symbol in questions]
        groups = [value for subject, value in values if _holds_tools(subject, value)]
        return [tool for tool in self._tools(groups, set()) if isinstance(tool, Function)]

    def line_of(self, function: Function) -> int:
        analysis = self._analysis(function.path)
        start = analysis.tree.span(analysis.symbols.functions[function.number])[0]
        return self._module(function.path).lines.position(start).line

    def _complaints(self, subject: str, value: Value, is_pyn: bool) -> Iterator[tuple[str, str, str]]:
        how = "put `ask` before it" if is_pyn else "add .run(), or await it"
        if subject == "dropped" and value == _INTENT:
            detail = "Building an intent runs nothing, and its methods return a changed copy."
            yield "this intent is built and then dropped", f"to run it, {how}; to run it later, give it a name", detail
        elif subject == "value" and value == _INTENT:
            yield "this value is an intent that has not been run", "run it first, and pass its answer here", ""
        elif _holds_tools(subject, value):
            for tool in self._tools(value, set()):
                if isinstance(tool, Function):
                    yield from self._unfit(tool)
                else:
                    hint = f"list an object of it, as in {tool.name}(), or its functions"
                    yield f"`{tool.name}` is a class, which offers no tools", hint, ""

    def _unfit(self, tool: Function) -> Iterator[tuple[str, str, str]]:
        for name, kind, is_annotated in tool.parameters:
            if kind == "*" or not is_annotated:
                where = f"The model learns a tool from its signature, at {short_path(tool.path)}:{self.line_of(tool)}."
                subject = f"the parameter `{name}` of the tool `{tool.name}`"
                if kind == "*":
                    hint = f"take a list in its place, as in `{name}: list[str]`"
                    yield f"{subject} is `*{name}`, which a model cannot fill", hint, where
                else:
                    hint = f"annotate it, as in `{name}: str`, or bind it with functools.partial"
                    yield f"{subject} has no type", hint, where

    def _tools(self, value: Value, seen: set[object]) -> Iterator[Function | _Class]:
        if isinstance(value, Function):
            yield value
        elif isinstance(value, list) and id(value) not in seen:
            seen.add(id(value))
            for item in value:
                yield from self._tools(item, seen)
        elif isinstance(value, _Class) and not value.is_instance:
            yield value
        elif isinstance(value, _Class | _Import):
            if isinstance(value, _Class):
                names = ["__call__"] if "__call__" in value.members else [n for n in value.members if n[0] != "_"]
            else:
                path = self._workspace.resolve(*value)
                names = [n for n in self._workspace.tree_facts(path)["offered"] if n[:1] != "_"] if path else []
            yield from (found for name in names if isinstance(found := self._attribute(value, name), Function))

    def _value(self, path: str, symbol: Symbol) -> Value:
        if symbol is None or self._depth > _DEEPEST:
            return None
        if (path, symbol) not in self._values:
            self._values[path, symbol] = None  # for an import cycle
            self._depth += 1
            self._values[path, symbol] = self._evaluate(path, self._workspace.tree_facts(path)["table"][symbol])
            self._depth -= 1
        return self._values[path, symbol]

    def _evaluate(self, path: str, entry: list[Any]) -> Value:
        match entry:
            case ["import", str(name), level]:
                is_known = not level and name.partition(".")[0] in ("nola_core", "functools")
                return name if is_known else _Import(path, name, level)
            case ["attribute", of, name]:
                return self._attribute(self._value(path, of), name)
            case ["intent"]:
                return _INTENT
            case ["starred", name]:
                return self._starred(path, name)
            case ["call", of, first, positions, keywords]:
                return self._call(self._value(path, of), self._value(path, first), positions, keywords)
            case ["instance", of]:
                kind = self._value(path, of)
                if isinstance(kind, _Class):
                    return kind._replace(is_instance=True)
                return _INTENT if kind == "nola_core.Intent" else None
            case ["group", symbols]:
                return [self._value(path, symbol) for symbol in symbols]
            case ["list", symbols]:
                return _List(self._value(path, symbol) for symbol in symbols)
            case ["class", *fields]:
                return _Class(path, *fields)
            case ["function", *fields]:
                return Function(path, *fields)
        return None

    def _call(self, callee: Value, first: Value, positions: int, keywords: list[str]) -> Value:
        if isinstance(callee, _Class):
            return None if callee.is_instance else callee._replace(is_instance=True)
        if callee in (*_BUILDERS, _INTENT_METHOD) or (isinstance(callee, Function) and callee.gives_intent):
            return _INTENT
        if isinstance(first, Function) and callee == "functools.partial":
            return first.without(positions, keywords)
        if isinstance(first, Function) and callee == "nola_core.infer":
            return first._replace(gives_intent=True)
        return first if callee == "nola_core.members" else None

    def _attribute(self, owner: Value, name: str) -> Value:
        if owner == _INTENT:
            return _INTENT_METHOD if is_intent_method(name) else None
        if isinstance(owner, str):
            return f"{owner}.{name}"
        if isinstance(owner, _Class):
            return self._member(owner, name)
        if not isinstance(owner, _Import):
            return None
        inner = owner._replace(name=f"{owner.name}.{name}".lstrip("."))
        if path := self._workspace.resolve(*owner):
            exports = self._workspace.tree_facts(path)["exports"]
            found = self._value(path, exports[name]) if name in exports else self._starred(path, name)
            if found is not None or not self._workspace.resolve(*inner):
                return found
        return inner

    def _member(self, owner: _Class, name: str) -> Value:
        holder: Value = owner
        for _ in range(_DEEPEST):
            if not isinstance(holder, _Class) or name in holder.members or len(holder.bases) != 1:
                break
            holder = self._value(holder.path, holder.bases[0])
        found = self._value(holder.path, holder.members.get(name)) if isinstance(holder, _Class) else None
        if isinstance(found, Function) and (found.binding == "class" or (owner.is_instance and not found.binding)):
            return found.without(1, [])
        return found

    def _starred(self, path: str, name: str) -> Value:
        for module, level in reversed(self._workspace.tree_facts(path)["stars"]):
            if (source := self._workspace.resolve(path, module, level)) and not name.startswith("_"):
                exports = self._workspace.tree_facts(source)["exports"]
                if name in exports:
                    return self._value(source, exports[name])
        return None
