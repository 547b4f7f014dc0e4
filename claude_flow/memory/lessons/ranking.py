"""Choosing the lessons that bear on a task, and none when none does."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from claude_flow.memory.lessons import lesson_store
from claude_flow.memory.lessons.lesson import Lesson
from claude_flow.memory.lessons.lesson_store import Candidate
from claude_flow.memory.lessons.likeness import nearly_same
from claude_flow.memory.lessons.models import Memory, Ranking
from claude_flow.memory.search.index import Overlap, Query, SearchIndex
from claude_flow.memory.sqlite.connection import Sql

if TYPE_CHECKING:
    from claude_flow.memory.lessons.vectors import Similarities

_SIMILARITY_FLOOR = 0.45
_AGREEMENT_FLOOR = 0.55  # For likeness of meaning and of words, added up.
_SIMILARITY_WEIGHT = 0.75
_CONFIDENCE_WEIGHT, _RECENCY_WEIGHT = 0.15, 0.05
_HALF_LIFE_DAYS = 60
_CANDIDATES = 12


class _Match(NamedTuple):
    relevance: float
    id: str
    overlap: Overlap
    similarity: float | None


class _Choice(NamedTuple):
    score: float
    recency: float
    match: _Match
    lesson: Lesson

    def repeats(self, other: "_Choice") -> bool:
        subjects = self.match.overlap.subject, other.match.overlap.subject
        return nearly_same(self.lesson, other.lesson, *subjects)


@dataclass(frozen=True)
class Search:
    """One retrieval."""

    sql: Sql
    index: SearchIndex
    query: Query
    similarities: "Similarities | None"
    domain: str | None
    min_confidence: float

    def best(self, k: int) -> list[Memory]:
        limit, query = max(_CANDIDATES, 3 * k), self.query
        matches = self._relevant([*self._by_words(query.rare, limit), *self._by_meaning(limit)])
        common = query.weights.keys() - query.rare
        if not matches and query.share(common) >= query.floor:
            matches = self._relevant(self._by_words(common, limit))
        return self._choose(matches, k)

    def _by_words(self, stems: Iterable[str], limit: int) -> list[Candidate]:
        if not (expression := self.query.any_of(stems)):
            return []
        return lesson_store.matching(self.sql, expression, self.domain, self.min_confidence, limit)

    def _by_meaning(self, limit: int) -> list[Candidate]:
        found: list[Candidate] = []
        for ids in self.similarities.above(_SIMILARITY_FLOOR, limit) if self.similarities else ():
            found += lesson_store.eligible(self.sql, ids, self.domain, self.min_confidence)
            if len(found) >= limit // 2:
                break
        return found

    def _relevant(self, candidates: list[Candidate]) -> list[_Match]:
        return sorted(filter(None, map(self._match, dict.fromkeys(candidates))), reverse=True)

    def _match(self, candidate: Candidate) -> _Match | None:
        overlap = self.index.overlap(self.sql, self.query, candidate.subject, candidate.content)
        relevance, relevant, similarity = overlap.score, overlap.relevant, None
        if self.similarities:
            similarity = max(0, self.similarities.of(candidate.id))
            relevance = _SIMILARITY_WEIGHT * similarity + (1 - _SIMILARITY_WEIGHT) * overlap.score
            # Shared words count for little when the meaning is far off.
            agreed = (
                relevant and similarity + max(overlap.coverage, overlap.fit / 2) >= _AGREEMENT_FLOOR
            )
            relevant = similarity >= _SIMILARITY_FLOOR or agreed
        return _Match(relevance, candidate.id, overlap, similarity) if relevant else None

    def _choose(self, matches: list[_Match], k: int) -> list[Memory]:
        """Confidence and recency move a score by a fifth at most: they settle close calls."""
        chosen: list[_Choice] = []
        for match in matches:
            to_beat = chosen[k - 1].score if len(chosen) >= k else -1
            if match.relevance <= to_beat:
                break
            choice = self._scored(match)
            if choice is None or choice.score <= to_beat:
                continue
            twins = list(filter(choice.repeats, chosen))
            if all(choice.score > twin.score for twin in twins):
                chosen = [*(each for each in chosen if each not in twins), choice]
                chosen.sort(key=lambda each: -each.score)
        return list(map(self._explain, chosen[:k]))

    def _scored(self, match: _Match) -> _Choice | None:
        if not (lesson := lesson_store.get(self.sql, match.id)):
            return None
        recency = 0.5 ** (lesson.age_in_days() / _HALF_LIFE_DAYS)
        doubt = _CONFIDENCE_WEIGHT * (1 - lesson.confidence) + _RECENCY_WEIGHT * (1 - recency)
        return _Choice(match.relevance * (1 - doubt), recency, match, lesson)

    def _explain(self, choice: _Choice) -> Memory:
        score, recency, (_, _, overlap, similarity), lesson = choice
        why = Ranking(
            matched=[word for stem, word in self.query.words.items() if stem in overlap.stems],
            keyword=round(overlap.score, 3),
            similarity=similarity and round(similarity, 3),
            recency=round(recency, 3),
        )
        contradicts = lesson_store.contradicted_by(self.sql, lesson.id)
        return lesson.to_memory(score=round(score, 4), why=why, contradicts=contradicts)
