from pathlib import Path

from nola_core import evaluate, using
from nola_providers import replay

from triage import triage_with_examples

HERE = Path(__file__).parent


def test_most_messages_reach_their_team() -> None:
    with using(model=replay(HERE / "nola.replay.jsonl")):
        report = evaluate(triage_with_examples, HERE / "cases.csv", expect="team").run()

    # A model is sometimes wrong, so the test is on the score and not on each case.
    assert report.score >= 0.9, [(row.line, row.got) for row in report.failures]
