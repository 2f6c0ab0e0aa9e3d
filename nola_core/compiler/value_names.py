"""The name under which the model sees a value.

Names are part of a ledger's fingerprints, so this spelling must never change. It is written from the tree, which
layout and quote style do not reach, and not by `ast.unparse`, which differs between Python versions.
"""

import ast
import re
from collections.abc import Iterable
from functools import lru_cache

_PLAIN = re.compile(r"[A-Za-z_]\w*(?:\.\w+|\[(?:[A-Za-z_]\w*|0|[1-9]\d*|'\w*')\]|\((?:[A-Za-z_]\w*)?\))*", re.A)
_LEVELS = (
    "NamedExpr Yield YieldFrom; Lambda; IfExp; Or; And; Not; Compare; BitOr; BitXor; BitAnd; LShift RShift; Add Sub; "
    "Mult MatMult Div FloorDiv Mod; UAdd USub Invert; Pow; Await"
)
_RANKS = {name: rank for rank, names in enumerate(_LEVELS.split(";")) for name in names.split()}
_ATOM = _RANKS["Await"] + 1
_SPELLINGS = (
    "Or or,And and,Not not ,BitOr |,BitXor ^,BitAnd &,LShift <<,RShift >>,Add +,Sub -,Mult *,MatMult @,Div /,"
    "FloorDiv //,Mod %,UAdd +,USub -,Invert ~,Pow **,Eq ==,NotEq !=,Lt <,LtE <=,Gt >,GtE >=,Is is,IsNot is not,"
    "In in,NotIn not in"
)
_SIGNS = {name: sign for name, _, sign in (entry.partition(" ") for entry in _SPELLINGS.split(","))}
_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(32), 92, *range(127, 161))}


def name_of(code: str) -> str:
    return code if _PLAIN.fullmatch(code) else _from_tree(code)


@lru_cache(256)
def _from_tree(code: str) -> str:
    try:
        return _spell(ast.parse(f"({code})", mode="eval").body, 0)
    except (SyntaxError, ValueError, MemoryError):
        return " ".join(code.split())  # the fault is reported when the whole file is parsed


def _kind(node: ast.AST) -> str:
    return type(node).__name__


def _spell(node: ast.expr | None, lowest: int = 1) -> str:
    if node is None:
        return ""
    rank = _RANKS.get(_kind(getattr(node, "op", node)), _ATOM)
    return _bare(node, rank) if rank >= lowest else f"({_bare(node, rank)})"


def _list(nodes: Iterable[ast.expr]) -> str:
    return ", ".join(map(_spell, nodes))


def _bare(node: ast.expr, rank: int) -> str:
    match node:
        case ast.Name(name):
            return name
        case ast.Constant(str(value)):
            return f"'{_escape(value)}'"
        case ast.Constant(value):
            return "..." if value is ... else repr(value)
        case ast.Attribute(value, name):
            return f"{_spell(value, _ATOM)}.{name}"
        case ast.Subscript(value, ast.Tuple(items)) if len(items) > 1:
            return f"{_spell(value, _ATOM)}[{_list(items)}]"
        case ast.Subscript(value, index):
            return f"{_spell(value, _ATOM)}[{_spell(index)}]"
        case ast.Slice(lower, upper, step):
            return f"{_spell(lower)}:{_spell(upper)}" + (f":{_spell(step)}" if step else "")
        case ast.Call(callee, [ast.GeneratorExp() as only], []):
            return _spell(callee, _ATOM) + _spell(only)
        case ast.Call(callee, args, keywords):
            named = [(f"{keyword.arg}=" if keyword.arg else "**") + _spell(keyword.value) for keyword in keywords]
            return f"{_spell(callee, _ATOM)}({', '.join([*map(_spell, args), *named])})"
        case ast.Starred(value):
            return "*" + _spell(value, _RANKS["BitOr"])
        case ast.Tuple(items):
            return f"({_list(items)}{',' * (len(items) == 1)})"
        case ast.List(items):
            return f"[{_list(items)}]"
        case ast.Set(items):
            return f"{{{_list(items)}}}"
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return "{" + ", ".join((f"{_spell(key)}: " if key else "**") + _spell(item) for key, item in pairs) + "}"
        case ast.ListComp(item, loops) | ast.SetComp(item, loops) | ast.GeneratorExp(item, loops):
            pair = {"ListComp": "[]", "SetComp": "{}"}.get(_kind(node), "()")
            return pair[0] + _spell(item) + _loops(loops) + pair[1]
        case ast.DictComp(key, value, loops):
            return f"{{{_spell(key)}: {_spell(value)}{_loops(loops)}}}"
        case ast.BoolOp(op, values):
            return f" {_SIGNS[_kind(op)]} ".join(_spell(value, rank + 1) for value in values)
        case ast.BinOp(left, ast.Pow(), right):
            return f"{_spell(left, rank + 1)} ** {_spell(right, rank - 1)}"
        case ast.BinOp(left, op, right):
            return f"{_spell(left, rank)} {_SIGNS[_kind(op)]} {_spell(right, rank + 1)}"
        case ast.UnaryOp(op, operand):
            return _SIGNS[_kind(op)] + _spell(operand, rank)
        case ast.Compare(left, ops, others):
            rest = [f" {_SIGNS[_kind(op)]} {_spell(other, rank + 1)}" for op, other in zip(ops, others, strict=True)]
            return _spell(left, rank + 1) + "".join(rest)
        case ast.IfExp(test, body, other):
            return f"{_spell(body, rank + 1)} if {_spell(test, rank + 1)} else {_spell(other)}"
        case ast.NamedExpr(target, value):
            return f"{_spell(target)} := {_spell(value)}"
        case ast.Await(value):
            return f"await {_spell(value, _ATOM)}"
        case ast.Yield(value) | ast.YieldFrom(value):
            return f"{'yield' if isinstance(node, ast.Yield) else 'yield from'} {_spell(value)}".rstrip()
        case ast.Lambda(parameters, body):
            return f"lambda {_parameters(parameters)}".rstrip() + f": {_spell(body)}"
    if _kind(node) in ("JoinedStr", "TemplateStr"):
        return f"{'f' if isinstance(node, ast.JoinedStr) else 't'}'{_fields(node)}'"
    return ast.unparse(node)  # syntax newer than this file


def _escape(text: str) -> str:
    return text.translate(_ESCAPES).replace("'", "\\'")


def _fields(node: ast.AST | None) -> str:
    spelt = ""
    for part in getattr(node, "values", [node] if node else []):
        if isinstance(part, ast.Constant):
            spelt += _escape(str(part.value)).replace("{", "{{").replace("}", "}}")
        else:
            conversion = f"!{chr(part.conversion)}" if part.conversion > 0 else ""
            spec = _fields(part.format_spec)
            spelt += f"{{{_spell(part.value, 2)}{conversion}{':' if spec else ''}{spec}}}"
    return spelt


def _loops(loops: list[ast.comprehension]) -> str:
    spelt, lowest = "", _RANKS["Or"]
    for loop in loops:
        target = _spell(loop.target)[1:-1] if isinstance(loop.target, ast.Tuple) else _spell(loop.target)
        spelt += f"{' async' * loop.is_async} for {target} in {_spell(loop.iter, lowest)}"
        spelt += "".join(f" if {_spell(test, lowest)}" for test in loop.ifs)
    return spelt


def _parameters(node: ast.arguments) -> str:
    def with_defaults(names: list[ast.arg], defaults: list[ast.expr | None]) -> list[str]:
        pairs = zip(names, [None] * (len(names) - len(defaults)) + defaults, strict=True)
        return [name.arg + (f"={_spell(default)}" if default else "") for name, default in pairs]

    spelt = with_defaults(node.posonlyargs + node.args, [*node.defaults])
    if node.posonlyargs:
        spelt.insert(len(node.posonlyargs), "/")
    if node.vararg or node.kwonlyargs:
        spelt += ["*" + (node.vararg.arg if node.vararg else ""), *with_defaults(node.kwonlyargs, node.kw_defaults)]
    return ", ".join(spelt + ([f"**{node.kwarg.arg}"] if node.kwarg else []))
