"""One ranked list for a query, from a model's ranking and the words that were found."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from teachtext.base.kinds import kind_of
from teachtext.base.results import Answer, SearchResult
from teachtext.datasets.dataset import Video
from teachtext.search.fusion import Scale, fused_moments, joint_strength
from teachtext.search.queries import Options
from teachtext.search.ranking import Ranking
from teachtext.search.video_files import VideoFiles
from teachtext.search.words import Hit
from teachtext.search.words.tokens import is_quotation


@dataclass(frozen=True)
class Answering:
    """`chosen` holds the videos that pass the filters, or is None if all do."""

    files: VideoFiles
    chosen: Sequence[Video] | None
    options: Options

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        if self.chosen is None:
            return self.files.names
        names = defaultdict(list)
        for video in self.chosen:
            names[video.key].append(video.name)
        return names

    def answer(self, query: str, ranking: Ranking | None, hits: Sequence[Hit]) -> Answer:
        """`hits` come strongest first."""
        scale = Scale()
        if ranking and ranking.text:
            scale = Scale(ranking.bar(len(self._names)), ranking.searcher.chance.spread)
        found: dict[str, list[Hit]] = {}
        for hit in hits:
            if key := self.files.keys.get(hit.video):
                found.setdefault(key, []).append(hit)
        if ranking:
            for key in ranking.best(self.options.top, None if self.chosen is None else self._names):
                if key in self._names:  # While extract runs, the index may be newer than `files`.
                    found.setdefault(key, [])
        seen = ranking.scores(found) if ranking else {}
        scores = {key: scale.fused(seen.get(key), joint_strength(own)) for key, own in found.items()}
        best = sorted(scores, key=lambda key: (-scores[key], min(self._names[key])))[: self.options.top]
        results = [self._result(key, scores[key], ranking, found[key], scale) for key in best]
        if self.options.reads_words and is_quotation(query):
            for result in results:
                if not found[result["key"]]:  # No picture can stand in for the very words.
                    result["weak"], result["moments"] = True, result["moments"][:1]
        return {
            "query": query,
            "results": results,
            "experts": ranking.weights() if ranking else {},
            "nothing_matches": all(result["weak"] for result in results),
            "left_out": ranking.searcher.index.left_out if ranking else [],
        }

    def _result(self, key: str, score: float, ranking: Ranking | None, hits: list[Hit], scale: Scale) -> SearchResult:
        # Of identical files, the one to show is the one whose words were found, or else one that is still there.
        names = sorted(self._names[key], key=lambda name: (len(name), name))
        found = {hit.video for hit in hits if hit.strength == hits[0].strength}
        candidates = [name for name in names if name in found] or names
        name = next((own for own in candidates if not self.files.is_stale(own, key)), candidates[0])
        match = ranking.match(key) if ranking and key in ranking.searcher.columns.live else None
        kind, hits = kind_of(name), [hit for hit in hits if hit.video == name]
        if kind == "photo":
            hits = [hit._replace(start=None, end=None) for hit in hits]
            match = match._replace(moments=[]) if match else None
        moments = fused_moments(match, hits, scale)
        moments[0]["score"] = score
        by_example = ranking is not None and ranking.text is None
        weak = not by_example and scale.is_weak(match.score if match else None, joint_strength(hits))
        corrector = ranking.searcher.retriever if ranking and not by_example and self.options.qb_norm else None
        return {
            "video": name,
            "score": score,
            "time": moments[0]["time"],
            "path": self.files.path(name),
            "kind": kind,
            "key": key,
            "weak": weak,
            "window": match.window if match else None,
            "qb_norm": corrector.beta if corrector else None,
            "hub_correction": corrector.hub_correction if corrector else None,
            "plain_score": match.plain_score if match else None,
            "stale": self.files.is_stale(name, key),
            "copies": [own for own in names if own != name],
            "moments": moments[:1] if weak else moments,
        }
