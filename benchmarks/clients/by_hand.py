"""The least that any client must do, with no retries and no errors. `post` sends a body and returns the reply."""

import json

from order import Order
from task import KEY, MESSAGE, MODEL, WORDS, find_part

HEADERS = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
BODY = {
    "model": MODEL,
    "messages": [{"role": "system", "content": WORDS}, {"role": "user", "content": MESSAGE}],
    "response_format": {"type": "json_schema", "json_schema": {"name": "Order", "schema": Order.model_json_schema()}},
}
PARAMETERS = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
TOOL = {"name": "find_part", "description": find_part.__doc__, "parameters": PARAMETERS}


def order_in(reply):
    return Order.model_validate_json(reply["choices"][0]["message"]["content"])


def with_tools(post):
    body = {**BODY, "messages": list(BODY["messages"]), "tools": [{"type": "function", "function": TOOL}]}
    while (said := (reply := post(body))["choices"][0]["message"]).get("tool_calls"):
        body["messages"].append(said)
        for call in said["tool_calls"]:
            found = find_part(**json.loads(call["function"]["arguments"]))
            body["messages"].append({"role": "tool", "tool_call_id": call["id"], "content": found})
    return order_in(reply)
