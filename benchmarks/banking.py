"""Do worked examples help? Nola beside DSPy, on one model, labelling customers' questions to a bank.

    python benchmarks/banking.py FOLDER BASE_URL MODEL CACHE [ROW ...]

FOLDER holds examples.csv and cases.csv, each with the columns `text` and `category`. Ours are samples of Banking77
(Casanueva, Temcinas, Gerz, Henderson and Vulic of PolyAI, 2020, CC BY 4.0). The server must speak OpenAI's Chat
Completions. Answers are kept in the folder CACHE, so a run that is stopped goes on where it was.

It needs `dspy` and the `embed` extra. DSPy's KNNFewShot gets the embedding model that its own docs use, MiniLM, and
shows its neighbours with their true labels: by default it would show the model's guesses, at five times the requests.
"""

import argparse
import os
import random
from pathlib import Path
from typing import Literal

from report import table

from nola_core import Examples, ask, evaluate, read_cases
from nola_core.ranking import Index, top
from nola_providers import cached, openai

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or DSPy may fetch a price list.
WORDS = "the intent of this question to a bank"
FIXED, NEAREST, MAX_TOKENS = 8, 4, 40


def with_nola(options, label, examples):
    params = {"temperature": 0, "max_output_tokens": MAX_TOKENS}
    model = cached(openai(options.model, base_url=options.base_url, params=params), options.cache / "nola.replay.jsonl")

    def classify(text):
        intent = ask(WORDS, {"text": text}, returns=label).with_model(model).with_timeout(300)
        return (intent.with_examples(examples) if examples else intent).run()

    return classify


def with_dspy(options, label, pairs, optimizer):
    os.environ["DSPY_CACHEDIR"] = str(options.cache / "dspy")
    import dspy

    settings = {"api_base": options.base_url, "api_key": "none", "temperature": 0, "max_tokens": MAX_TOKENS}
    lm = dspy.LM(f"openai/{options.model}", model_type="chat", **settings)
    fields = {"text": (str, dspy.InputField()), "category": (label, dspy.OutputField())}
    program = dspy.Predict(dspy.Signature(fields, f"Give {WORDS}."))
    trainset = [dspy.Example(text=text, category=category).with_inputs("text") for text, category in pairs]
    if optimizer == "labeled":
        program = dspy.LabeledFewShot(k=FIXED).compile(program, trainset=trainset)
    elif optimizer == "knn":
        embedder = dspy.Embedder(lambda texts: [embed(text) for text in texts], caching=False)
        program = dspy.KNNFewShot(NEAREST, trainset, embedder, max_bootstrapped_demos=0).compile(program)

    def classify(text):
        with dspy.context(lm=lm):
            return program(text=text).category

    return classify


def embed(text):
    from nola_router.shortlist.minilm import _embed

    return _embed(text)


def nearest_by_words(pairs):
    index = Index([text for text, _ in pairs])
    return lambda text: pairs[top(index.scores(text), 1)[0]][1]


def nearest_by_meaning(pairs):
    vectors = [embed(text) for text, _ in pairs]

    def classify(text):
        query = embed(text)
        return pairs[top([vector @ query for vector in vectors], 1)[0]][1]

    return classify


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("base_url")
    parser.add_argument("model")
    parser.add_argument("cache", type=Path)
    parser.add_argument("rows", nargs="*")
    options = parser.parse_args()
    options.cache.mkdir(exist_ok=True)
    solved = read_cases(options.folder / "examples.csv", ["text", "category"])
    pairs = [(row["text"], row["category"]) for row in solved]
    label = Literal[tuple(sorted({category for _, category in pairs}))]
    fixed = random.Random(0).sample(pairs, FIXED)  # The same ones that LabeledFewShot picks.
    rows = {
        "nola": lambda: with_nola(options, label, None),
        "nola-fixed": lambda: with_nola(options, label, Examples(fixed)),
        "nola-nearest": lambda: with_nola(options, label, Examples(pairs, nearest=NEAREST)),
        "dspy": lambda: with_dspy(options, label, pairs, None),
        "dspy-labeled": lambda: with_dspy(options, label, pairs, "labeled"),
        "dspy-knn": lambda: with_dspy(options, label, pairs, "knn"),
        "no-model-bm25": lambda: nearest_by_words(pairs),
        "no-model-minilm": lambda: nearest_by_meaning(pairs),
    }
    reports = {
        name: evaluate(rows[name](), options.folder / "cases.csv", expect="category", concurrency=1).run()
        for name in options.rows or rows
    }
    table(
        ["Row", "Right", "95% interval", "Errors"],
        [[name, f"{r.score:.0%}", f"{r.low:.0%} to {r.high:.0%}", r.errors] for name, r in reports.items()],
    )


if __name__ == "__main__":
    main()
