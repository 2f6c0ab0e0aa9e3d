"""Making the shortlist: with the user's own ranker if there is one, else with Jev, else with the local ranker."""

import heapq
from collections.abc import Awaitable, Callable, Mapping, Sequence

from nola_core import Model, NolaError, Tool
from nola_core.concurrency.io import IO
from nola_core.errors import BudgetExceeded
from nola_core.ranking import top
from nola_router.results import Ranked, RouteResult, describe
from nola_router.shortlist import jev
from nola_router.shortlist.local import local_ranker

Scores = Mapping[str, float]
Ranker = Callable[[str, Sequence[Tool]], Scores | Awaitable[Scores]]


class Shortlister:
    def __init__(
        self, tools: dict[str, Tool], top_k: int, ranker: Ranker | None, instructions: str, none_description: str
    ) -> None:
        self._by_name, self._tools = tools, tuple(tools.values())
        self._top_k, self._ranker = top_k, ranker
        self._wording = instructions, none_description
        self._local = local_ranker(() if ranker else self._tools)

    async def rank(self, result: RouteResult, model: Model | str | None, io: IO) -> None:
        """Set `result.ranked`, which stays empty if no tool fits."""
        if self._ranker is not None:
            result.ranked_by = "custom"
            result.ranked = self._best(await io.call(self._ranker, result.query, self._tools))
            return
        scores = self._local.scores(result.query)
        result.embed_error = self._local.embed_error
        if model is not None:
            try:
                result.ranked, result.ranked_by = await self._by_jev(result.query, scores, model, io), "jev"
                return
            except Exception as error:
                if isinstance(error, BudgetExceeded):
                    raise
                result.jev_error = f"Jev failed: {describe(error)}"
        best = max(scores)
        # If no word matches, there is nothing to choose by. A catalogue of at most `top_k` tools needs no choosing.
        if best or len(scores) <= self._top_k:
            found = [(self._tools[position], scores[position]) for position in top(scores, self._top_k)]
            result.ranked = [Ranked(tool.name, score / (best or 1), tool) for tool, score in found]

    async def _by_jev(self, query: str, local: list[float], model: Model | str, io: IO) -> list[Ranked]:
        candidates = top(local, jev.MAX_TOOLS)
        # In the catalogue's order, so that the question does not hint at an answer.
        offered = [self._tools[position] for position in sorted(candidates)]
        shares = await jev.probabilities(query, offered, model, *self._wording, io)
        if shares is None:
            return []
        # Jev rounds to two decimals, so most tools tie at 0. The local order settles those.
        return self._best({(name := self._tools[position].name): shares[name] for position in candidates})

    def _best(self, scores: Scores) -> list[Ranked]:
        if not isinstance(scores, Mapping) or not scores.keys() <= self._by_name.keys():
            raise NolaError(
                "NOLA3038",
                "the ranker's answer is not a mapping of these tools' names to scores",
                hint="return {tool.name: score}, leaving out the tools that do not fit",
            )
        names = heapq.nlargest(self._top_k, scores, key=scores.__getitem__)
        return [Ranked(name, float(scores[name]), self._by_name[name]) for name in names]
