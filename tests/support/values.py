"""Reading back the value that an ask sent."""

import json

from tests.support.probes import request


def shown(value):
    return request({"value": value}).prompt.partition('<input name="value">\n')[2].rpartition("\n</input>")[0]


def sent(value):
    return json.loads(shown(value))
