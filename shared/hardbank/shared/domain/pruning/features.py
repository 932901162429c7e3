"""What a rule that understands nothing can see of each option, as arrays with a row for each option."""

import random
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from sys import intern
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hardbank.shared.domain.questions import key_index
from hardbank.shared.domain.shortcuts import FILLERS, words_of
from hardbank.v1.question_pb2 import Question

Floats = NDArray[Any]  # Of 32 bits, which halves the time and the memory.
Integers = NDArray[np.int64]
Matrix: TypeAlias = sparse.csr_array

_NUMBER = re.compile(r"-?\d[\d,]{0,20}(?:\.\d{1,20})?")
_MOST_WORDS = 60  # Of an option, for the rules that learn. It bounds their time and memory.
_MOST_PAIRS = 4_000_000
_PAIRED_WORDS = 10
_BLOCK = 1000
_RANKS = 8  # Steps from the least to the most. With five options, a tie falls on a step of its own.


@dataclass(frozen=True)
class Options:
    """Where each question's options lie among the rows."""

    sizes: Integers
    starts: Integers
    keys: Integers  # The row of each question's key.

    @classmethod
    def of(cls, sizes: Integers, key_places: Integers) -> "Options":
        starts = np.cumsum(sizes) - sizes
        return cls(sizes, starts, starts + key_places)

    def spread(self, by_question: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(by_question, self.sizes, axis=0)

    def summing(self) -> Matrix:
        """The matrix that adds up the rows of each question."""
        rows = int(self.sizes.sum())
        return Matrix((np.ones(rows, np.float32), np.arange(rows), np.append(self.starts, rows)))


@dataclass(frozen=True)
class Features:
    options: Options
    measures: dict[str, Floats]  # Those that need no learning, such as an option's length.
    form: Matrix  # The measures and their ranks within the question.
    standings: Floats  # A row for each main measure: the share of all the options that have less of it.
    ranks: list[Matrix]  # For each main measure, the option's rank within the question.
    places: Matrix
    present: Matrix  # 1 for each word of the option.
    phrases: Matrix  # TF-IDF of its words, its pairs of neighbouring words and its whole text.
    spelling: tuple[Matrix, Matrix]  # Their product is the TF-IDF of its runs of letters, which is too large to keep.
    pairs: Matrix  # TF-IDF of each of its words with each of the question's.


def features_of(questions: Sequence[Question]) -> Features:
    """The questions must be free of defects."""
    options = Options.of(
        np.array([len(each.options) for each in questions]), np.array([key_index(each) for each in questions])
    )
    texts = [text for each in questions for text in each.options]
    words = [list(map(intern, words_of(text))) for text in texts]  # Interned, since most words recur.
    asked = [list(map(intern, words_of(each.question))) for each in questions]
    both, vocabulary = _marks([*words, *asked])
    present, weighed = both[: len(texts)], _unit(both @ _rarity(both))
    content = _diagonal(np.array([word not in FILLERS for word in vocabulary] or [False]))
    place = np.arange(len(texts)) - options.spread(options.starts)
    shared = _with_question(both @ content, options)
    spelling = _spelling(texts, options)
    repeats = Counter(text.casefold() for text in texts)
    measures = {
        "letters": np.array([len(text) for text in texts], np.float32),
        "words": np.array([len(each) for each in words], np.float32),
        "overlap": shared,
        "overlap_share": shared / np.maximum(_row_sums(present), 1),
        "any_overlap": _with_question(both, options),
        "echo": _with_question(weighed, options),
        "likeness": _likeness(_unit(present), options),
        "rare_likeness": _likeness(weighed[: len(texts)], options),
        "spelt_likeness": _spelt_likeness(*spelling, options),
        "middle": _middle(questions),
        "repeats": np.array([repeats[text.casefold()] for text in texts], np.float32),
    }
    phrases, _ = _marks(
        [*each[:_MOST_WORDS], *pairwise(["", *each[:_MOST_WORDS], ""]), (text.casefold(),)]
        for each, text in zip(words, texts, strict=True)
    )
    main = [measures[name] for name in ("letters", "echo", "rare_likeness")]
    for_trees = [*main, *(np.round(_centred(values, options), 4) for values in main), place]
    return Features(
        options,
        measures,
        form=_form(measures.values(), options),
        standings=np.array([np.searchsorted(np.sort(each), each) / len(each) for each in for_trees], np.float32),
        ranks=[_ranks(values, options) for values in main],
        places=_one_hot(options.spread(options.sizes) * 32 + place),
        present=_recurring(present, options),
        phrases=_recurring(_unit(phrases @ _rarity(phrases)), options),
        spelling=spelling,
        pairs=_pairs(asked, words, options),
    )


def random_leaves(standings: Floats, seed: int, trees: int, depth: int) -> Matrix:
    """Each option's leaf in random trees over the measures, from which a regression learns how they interact."""
    dice = random.Random(seed)
    leaves = np.tile(np.arange(trees, dtype=np.int32)[:, None], standings.shape[1])
    for leaf in leaves:
        for _ in range(depth):
            values = standings[int(dice.random() * len(standings))]
            leaf[:] = 2 * leaf + (values > values[int(dice.random() * len(values))])
    marks = np.full(leaves.size, trees**-0.5, np.float32)
    return Matrix((marks, leaves.T.ravel(), np.arange(0, leaves.size + 1, trees, dtype=np.int32)))


def _marks(rows: Iterable[Iterable[Hashable]]) -> tuple[Matrix, list[Hashable]]:
    """A row of ones for each list of tokens, and the token of each column."""
    columns: dict[Hashable, int] = defaultdict(count().__next__)
    found, ends = array("i"), array("i", [0])
    for row in rows:
        found.extend(map(columns.__getitem__, dict.fromkeys(row)))
        ends.append(len(found))
    ones = np.ones(len(found), np.float32)
    return Matrix((ones, np.array(found), np.array(ends)), shape=(len(ends) - 1, len(columns) or 1)), list(columns)


def _one_hot(codes: NDArray[Any]) -> Matrix:
    columns = np.unique(codes, return_inverse=True)[1].astype(np.int32)
    return Matrix((np.ones(len(codes), np.float32), columns, np.arange(len(codes) + 1, dtype=np.int32)))


def _row_sums(matrix: Matrix) -> Floats:
    return np.asarray(matrix.sum(axis=1), np.float32)


def _diagonal(values: NDArray[Any]) -> Matrix:
    return sparse.diags_array(values.astype(np.float32), format="csr")


def _rarity(matrix: Matrix) -> Matrix:
    """The inverse document frequency of each column, as a matrix to multiply by."""
    rows = np.bincount(matrix.indices, minlength=matrix.shape[1])
    return _diagonal(np.log((1 + matrix.shape[0]) / (1 + rows)) + 1)


def _unit(matrix: Matrix) -> Matrix:
    return _diagonal(1 / np.sqrt(np.maximum(_row_sums(matrix.power(2)), 1e-9))) @ matrix


def _recurring(matrix: Matrix, options: Options) -> Matrix:
    """Without the columns that only one question has, from which nothing can be learnt about another."""
    questions = np.bincount((options.summing() @ matrix).indices, minlength=matrix.shape[1])
    return matrix[:, np.flatnonzero(questions > 1)]


def _with_question(both: Matrix, options: Options) -> Floats:
    """Each option's dot product with its question. `both` has the options' rows, and then the questions'."""
    first = options.sizes.sum()
    products = [
        both[rows].multiply(both[first + block.spread(np.arange(len(block.sizes))) + at * _BLOCK])
        for at, (rows, block) in enumerate(_blocks(options))
    ]
    return np.round(np.concatenate([_row_sums(each) for each in products]), 4)


def _likeness(unit: Matrix, options: Options) -> Floats:
    """How like the question's other options each option is: the sum of their cosines."""
    together = (options.summing() @ unit)[options.spread(np.arange(len(options.sizes)))]
    return np.round(_row_sums(unit.multiply(together)) - _row_sums(unit.power(2)), 4)


def _blocks(options: Options) -> Iterator[tuple[slice, Options]]:
    """The rows of some questions at a time, for products that would not fit in memory whole."""
    for first in range(0, len(options.sizes), _BLOCK):
        sizes, start = options.sizes[first : first + _BLOCK], options.starts[first]
        yield slice(start, start + sizes.sum()), Options.of(sizes, np.zeros_like(sizes))


def _spelling(texts: Sequence[str], options: Options) -> tuple[Matrix, Matrix]:
    tokens, vocabulary = _marks(text.casefold().split()[:_MOST_WORDS] for text in texts)
    padded = (f" {token} "[:_MOST_WORDS] for token in vocabulary)
    runs, _ = _marks([each[at : at + n] for n in (2, 3, 4) for at in range(len(each) - n + 1)] for each in padded)
    uses = runs.T @ np.asarray(tokens.sum(axis=0))
    runs = runs @ _diagonal(np.log((1 + len(texts)) / (1 + np.minimum(uses, len(texts)))) + 1)
    squares = np.concatenate([_row_sums((tokens[rows] @ runs).power(2)) for rows, _ in _blocks(options)])
    return _diagonal(1 / np.sqrt(np.maximum(squares, 1e-9))) @ tokens, runs


def _spelt_likeness(tokens: Matrix, runs: Matrix, options: Options) -> Floats:
    return np.concatenate([_likeness(tokens[rows] @ runs, block) for rows, block in _blocks(options)])


def _middle(questions: Sequence[Question]) -> Floats:
    """Where every option holds a number, how near each is to their middle, in ranks. Elsewhere 0."""
    nearness: list[float] = []
    for question in questions:
        found = [_NUMBER.search(text) for text in question.options]
        numbers = [float(each[0].replace(",", "")) for each in found if each]
        if len(numbers) == len(found):
            nearness += [-abs(sum((other < one) - (other > one) for other in numbers)) for one in numbers]
        else:
            nearness += [0] * len(found)
    return np.array(nearness, np.float32)


def _ranks(values: Floats, options: Options) -> Matrix:
    """They let a rule learn such things as "the second longest", which dropping the longest keys would leave."""
    levels = np.unique(values, return_inverse=True)[1]
    codes = options.spread(np.arange(len(options.sizes))) * (levels.max() + 1) + levels
    ordered, first = np.sort(codes), options.spread(options.starts)
    below, through = np.searchsorted(ordered, codes) - first, np.searchsorted(ordered, codes, "right") - first
    share = (below + through - 1) / (2 * (options.spread(options.sizes) - 1))
    return _one_hot(np.round(share * _RANKS))


def _form(measures: Iterable[Floats], options: Options) -> Matrix:
    parts = []
    for values in measures:
        centred = _centred(values, options)
        spread = np.sqrt(options.spread(np.add.reduceat(centred**2, options.starts) / options.sizes))
        parts += [_ranks(values, options), Matrix((centred / np.maximum(spread, 1e-3) / 2).astype(np.float32)[:, None])]
    return sparse.hstack(parts, format="csr").multiply(len(parts) ** -0.5).astype(np.float32)


def _centred(values: Floats, options: Options) -> Floats:
    return values - options.spread(np.add.reduceat(values, options.starts) / options.sizes).astype(np.float32)


def _pairs(asked: Sequence[list[str]], words: Sequence[list[str]], options: Options) -> Matrix:
    """A long question is known by its first and last words. A large bank uses fewer, to bound the memory."""
    answers, _ = _marks([word for word in each if word not in FILLERS][:_PAIRED_WORDS] for each in words)
    answers = _recurring(answers, options)
    half = max(min(_PAIRED_WORDS, _MOST_PAIRS // max(answers.nnz, 1)) // 2, 1)
    content = ([word for word in each if word not in FILLERS] for each in asked)
    cues, _ = _marks([*each[:half], *each[-half:]] for each in content)
    rows = np.repeat(np.arange(answers.shape[0]), np.diff(answers.indptr))
    crossed = cues[options.spread(np.arange(len(asked)))[rows]]
    lengths = np.diff(crossed.indptr)
    codes = np.repeat(answers.indices.astype(np.int64), lengths) * cues.shape[1] + crossed.indices
    kinds, columns = np.unique(codes, return_inverse=True)
    pairs = Matrix(
        (crossed.data, columns.astype(np.int32), crossed.indptr[answers.indptr]), shape=(len(words), len(kinds) or 1)
    )
    return _recurring(_unit(pairs @ _rarity(pairs)), options)
