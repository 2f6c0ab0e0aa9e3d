"""The whole router on the sample shop's 46 queries, with a model of yours as the fallback.

    python benchmarks/router_shop.py BASE_URL MODEL

The server must speak OpenAI's Chat Completions. A query is right if its labelled call was made, with the labelled
arguments, and no other call ran but the look-ups of companions. An off-topic query is right if nothing ran.
"""

import argparse
from collections import Counter

from nola_core import NolaError, using
from nola_providers import openai
from nola_router import Router
from nola_router.fixtures.ecommerce import SAMPLE_QUERIES, SYSTEM, TOOLS

COMPANIONS = {tool.companion for tool in TOOLS}


def matches(call, sample, router):
    """Letter case aside. An argument that the label leaves out may be left out, or given its default."""
    if call["name"] != sample.tool:
        return False
    properties = router.tools[sample.tool].parameters["properties"]
    defaults = {name: schema["default"] for name, schema in properties.items() if "default" in schema}
    given, wanted = (
        {name: value.casefold() if isinstance(value, str) else value for name, value in (defaults | args).items()}
        for args in (call["args"], sample.args)
    )
    return given == wanted


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("base_url")
    parser.add_argument("model")
    parser.add_argument("--api-key-env", help="the variable that holds the server's key, if it needs one")
    parser.add_argument("--max-tokens", type=int, default=96)
    options = parser.parse_args()
    params = {
        "temperature": 0,
        "max_output_tokens": options.max_tokens,
        "provider_options": {"parallel_tool_calls": False},
    }
    model = openai(options.model, base_url=options.base_url, api_key_env=options.api_key_env, params=params)
    router = Router(TOOLS, system=SYSTEM)
    tally = Counter()
    with using(model=model, max_turns=4):
        for sample in SAMPLE_QUERIES:
            kind = "off-topic" if sample.tool is None else "look-up first" if sample.via else "direct"
            tally[kind, "queries"] += 1
            try:
                result = router.handle(sample.query).as_data()
            except NolaError as error:
                print(f"error  {sample.query}: {error.message}", flush=True)
                tally[kind, "error"] += 1
                continue
            ran = [call for call in result["calls"] if call["ran"]]
            others = [call for call in ran if not matches(call, sample, router)]
            wrong = [call for call in others if sample.tool is None or call["name"] not in COMPANIONS]
            verdict = "wrong" if wrong else "right" if len(others) < len(ran) or sample.tool is None else "none"
            tally[kind, verdict] += 1
            tally[kind, "shortlisted"] += any(tool["name"] == sample.tool for tool in result["ranked"])
            tally[kind, "wrong calls"] += len(wrong)
            tally[kind, "look-ups"] += len(others) - len(wrong)
            tally[kind, "rejected"] += len(result["rejected"])
            calls = "; ".join(f"{call['name']}({call['args']})" for call in ran)
            print(f"{verdict:7}{sample.query} -> {calls or repr((result['message'] or '')[:70])}", flush=True)

    columns = ["queries", "shortlisted", "right", "none", "wrong", "error", "wrong calls", "look-ups", "rejected"]
    kinds = ["direct", "look-up first", "off-topic"]
    print(f"\n{'':14}" + "".join(f"{column:>13}" for column in columns))
    for name, rows in [*((kind, [kind]) for kind in kinds), ("all", kinds)]:
        print(f"{name:14}" + "".join(f"{sum(tally[row, column] for row in rows):>13}" for column in columns))


if __name__ == "__main__":
    main()
