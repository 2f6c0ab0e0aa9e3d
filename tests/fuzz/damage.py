"""Changes that leave JSON well formed, so that they get past the parser to the code that reads its fields."""

import json
import random

ODD = [
    *(b"null", b"true", b"false", b"0", b"-1", b"2", b"1.5", b"1e999", b"1e-999", b"1e999999999", b"9" * 400),
    *(b'""', b'" "', b'"a"', b'"\\ud800"', b'"\\u0000\\u001b[2J"', b'"{"', b'"{}"', b'"[]"', b"[]", b"{}", b"[null]"),
    *(b"[[]]", b"[{}]", b'["a"]', b'{"a":1}', b'{"\\udc00":1}', b'{"type":1}', b"[" * 150 + b"]" * 150),
    *(b'{"a":' * 290 + b"1e-999" + b"}" * 290, b"[" * 400 + b"1e-999" + b"]" * 400, b'{"a":' * 700 + b"1" + b"}" * 700),
]
_HERE = "\0here"


def damaged(data, chance):
    """One value of the JSON on one line is replaced, copied or dropped."""
    lines = data.split(b"\n")
    at = chance.choice([at for at, line in enumerate(lines) if b"{" in line] or [0])
    start = max(lines[at].find(b"{", 2 if at == 0 else 0), 0)
    try:
        root = json.loads(lines[at][start:])
        places = list(_places(root))
        holder, key = chance.choice(places)
        other, its_key = chance.choice(places)
        new = chance.choice([json.dumps(other[its_key]).encode(), *chance.sample(ODD, 4)])
        if chance.random() < 0.15:
            del holder[key]
        else:
            holder[key] = _HERE
        text = json.dumps(root, separators=(",", ":")).encode()
    except (ValueError, RecursionError, IndexError):
        return data
    lines[at] = lines[at][:start] + text.replace(json.dumps(_HERE).encode(), new)
    return b"\n".join(lines)


def mutate(data, max_size, seed):
    """For atheris: half of the changes are ours, and half its own."""
    import atheris

    chance = random.Random(seed)
    changed = damaged(data, chance) if chance.random() < 0.5 else data
    return atheris.Mutate(data, max_size) if changed == data else changed[:max_size]


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
