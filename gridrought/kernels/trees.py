"""A random forest that need store no tree: the rows to predict go down as it grows.

Each feature is sorted once. A tree keeps its rows as `entries`, which is (copy, group, position,
lane) laid flat: each lane is a feature, with the rows in that feature's order. A node is a stretch
of positions. One pass down it finds the best split of a group of features at once, and the split
writes the stretch to the other copy, divided in two.

A node's random draws follow from its path alone. Leaving out the branches that no query reaches
therefore changes nothing in the others.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.simd import (
    FEW_LANES,
    Lanes,
    integer,
    largest,
    like,
    load_few,
    maximum,
    reinterpret,
    single,
    store,
    where,
)
from gridrought.kernels.tiles import aligned

# From its lowest bit up, an entry holds the row (16 bits), the rank of its value (16), how often
# the tree drew it (4), and the rest of its target as a float32.
ROW_BITS = 16
_ROW, _WEIGHT = 2**ROW_BITS - 1, 15
_ROUNDING = 1e-5  # of a mean, for targets within -1 to 1
_at = np.uintp  # an unsigned index spares numba's test for a negative one
_STEP = _at(FEW_LANES)


class Growth(NamedTuple):
    """How trees grow. A node tries the first `n_tried` features in a random row of `orders`.

    `turns` has each feature's place in that order, padded to whole groups.
    """

    seed: int
    draws: int
    min_leaf: int
    n_tried: int
    orders: np.ndarray
    turns: np.ndarray


class Cuts(NamedTuple):
    """The forests that are cut from one set of trees, with a value for each."""

    n_trees: np.ndarray
    max_depth: np.ndarray
    min_split: np.ndarray


_GAIN, _N_LEFT, _LEFT_WEIGHT, _MEANS = range(4)  # the rows of `splits`
COLUMN, THRESHOLD, LEFT, MEAN = range(4)  # the columns of `kept`
# A node has stretches of the entries and of the queries, and the mean and weight of its rows.
_NODE = np.dtype(
    [
        (name, "i8")
        for name in ("start", "stop", "first", "last", "depth", "parent_size", "key", "place")
    ]
    + [("mean", "f4"), ("weight", "f4")]
)
Node: TypeAlias = Any  # one record of that type


@inline
def _mixed(key: int) -> int:
    """A well-spread number for each `key`, by the finalizer of SplitMix64."""
    bits = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(bits ^ (bits >> np.uint64(31))))


@inline
def _draw_below(key: int, count: int) -> np.uintp:
    """A draw from 0 to `count` - 1, out of the low half of `key`."""
    return _at(((key & 0xFFFFFFFF) * count) >> 32)


@kernel
def bootstrap(seed: int, tree: int, draws: int, used: np.ndarray, weights: np.ndarray) -> int:
    """Count how often a tree draws each of the rows `used`, and return the key of its root."""
    key = _mixed(_mixed(seed + 1) + tree)
    weights[:] = 0
    for draw in range(draws):
        row = _at(used[_draw_below(_mixed(key - draw), len(used))])
        weights[row] = min(weights[row] + 1, _WEIGHT)  # passed once in 1e14 rows
    return _mixed(key + 1)


@inline
def _fill_root(sorted_rows: np.ndarray, drawn: np.ndarray, entries: np.ndarray, span: int) -> int:
    """Fill `entries` with the rows that were drawn, and count them."""
    place = first = _at(0)
    for f in range(len(sorted_rows)):
        place = first = _at(f // FEW_LANES * span + f % FEW_LANES)
        for i in range(sorted_rows.shape[1]):
            ranked = np.int64(sorted_rows[f, i])
            upper = drawn[_at(ranked & _ROW)]
            entries[place] = upper | ranked
            place += _STEP * _at(upper != 0)
    return int(np.int64(place - first)) // FEW_LANES


@inline
def _scan(
    entries: np.ndarray, first: int, node: Node, min_leaf: int, splits: np.ndarray, column: int
) -> Lanes:
    """Write the best split of each lane to `splits`, and return the gains; 0 where there is none.

    A split is its gain, the rows and the weight on its left, and the mean on each side.
    """
    size, mean, whole = node.stop - node.start, node.mean, node.weight
    entry = load_few(entries, first)
    rank, target = integer(entry) >> ROW_BITS, integer(entry >> 32)
    excess = left = best_excess = best_left = like(0, single(rank))
    n_left = best_n = like(0, rank)
    gain = left + _ROUNDING**2 * whole  # which equal targets may gain
    for position in range(1, size):
        weight, last_rank = single(target & _WEIGHT), rank
        excess += weight * (reinterpret(target) - mean)
        left += weight
        n_left += 1
        entry = load_few(entries, first + position * FEW_LANES)
        rank, target = integer(entry) >> ROW_BITS, integer(entry >> 32)
        if min_leaf <= position <= size - min_leaf:
            own = where(rank == last_rank, 0, excess * excess / (left * (whole - left)))
            is_best = own > gain
            gain, best_n = maximum(own, gain), where(is_best, n_left, best_n)
            best_excess = where(is_best, excess, best_excess)
            best_left = where(is_best, left, best_left)
    # The whole excess is zero but for the rounding of `mean`, which must not be handed down.
    excess += single(target & _WEIGHT) * (reinterpret(target) - mean)
    gain = where(best_n > 0, gain, 0)
    store(gain, splits, _GAIN, column)
    store(best_n, splits, _N_LEFT, column)
    store(best_left, splits, _LEFT_WEIGHT, column)
    store(mean + best_excess / best_left, splits, _MEANS, column)
    store(mean + (excess - best_excess) / (whole - best_left), splits, _MEANS + 1, column)
    return gain


@inline
def _class_shares(entries: np.ndarray, first: int, node: Node, classes: np.ndarray) -> None:
    """Each class's share of the node's weight, into `classes[0]`."""
    classes[0] = 0
    for position in range(node.stop - node.start):
        target = np.int32(entries[first + position * FEW_LANES] >> 32)
        label = _at(np.int32(target & ~_WEIGHT).view(np.float32))
        classes[0, label, 0] += target & _WEIGHT
    classes[0] /= node.weight


@inline
def _scan_classes(
    entries: np.ndarray,
    first: int,
    node: Node,
    min_leaf: int,
    splits: np.ndarray,
    column: int,
    classes: np.ndarray,
) -> Lanes:
    """As `_scan`, without the means. Gini's impurity is the summed variance of the classes."""
    size, whole, entry = node.stop - node.start, node.weight, load_few(entries, first)
    rank, target = integer(entry) >> ROW_BITS, integer(entry >> 32)
    left = best_left = like(0, single(rank))
    best_n, gain = like(0, rank), left + _ROUNDING**2 * whole
    classes[1] = 0  # the excess of each on the left
    for position in range(1, size):
        weight, label, last_rank = single(target & _WEIGHT), reinterpret(target & ~_WEIGHT), rank
        left += weight
        squares = like(0, left)
        for k in range(classes.shape[1]):
            excess = load_few(classes, 1, k) + weight * (single(label == k) - classes[0, k, 0])
            store(excess, classes, 1, k)
            squares += excess * excess
        entry = load_few(entries, first + position * FEW_LANES)
        rank, target = integer(entry) >> ROW_BITS, integer(entry >> 32)
        if min_leaf <= position <= size - min_leaf:
            own = where(rank == last_rank, 0, squares / (left * (whole - left)))
            best_n, best_left = (
                where(own > gain, position, best_n),
                where(own > gain, left, best_left),
            )
            gain = maximum(own, gain)
    gain = where(best_n > 0, gain, 0)
    store(gain, splits, _GAIN, column)
    store(best_n, splits, _N_LEFT, column)
    store(best_left, splits, _LEFT_WEIGHT, column)
    return gain


@inline
def _best_feature(
    entries: np.ndarray,
    first: int,
    span: int,
    node: Node,
    growth: tuple[int, int, np.ndarray, np.ndarray],
    splits: np.ndarray,
    classes: np.ndarray | None,
) -> int:
    """Among those that the node tries, or else the next in its order that can split; or -1."""
    min_leaf, n_tried, orders, turns = growth
    shuffle, n_features, best = _draw_below(node.key, len(orders)), orders.shape[1], 0
    # The turn replaces the last bits of a gain, so the node's order decides between equal gains.
    turn_bits = 255
    while turn_bits < n_features - 1:
        turn_bits = turn_bits << 4 | 15
    if classes is not None:
        _class_shares(entries, first, node, classes)
    for group in range(turns.shape[1] // FEW_LANES):
        start, column = first + group * span, group * FEW_LANES
        if classes is None:
            gain = _scan(entries, start, node, min_leaf, splits, column)
        else:
            gain = _scan_classes(entries, start, node, min_leaf, splits, column, classes)
        turn = load_few(turns, shuffle, column)
        best = max(best, largest(where(turn < n_tried, (reinterpret(gain) | turn_bits) - turn, 0)))
    chosen = -1
    if best > turn_bits:
        chosen = orders[shuffle, _at(turn_bits - (best & turn_bits))]
    else:
        for later in range(n_features - 1, n_tried - 1, -1):
            if splits[_GAIN, orders[shuffle, later]] > 0:
                chosen = orders[shuffle, later]
    return chosen


@inline
def _move(
    entries: np.ndarray, place: np.uintp, base: np.uintp, right: np.uintp, steps: np.ndarray
) -> np.uintp:
    """Put one entry on its side without a branch. Those not gone right have gone left."""
    entry = entries[place]
    step = _at(steps[_at(entry & _ROW)])
    entries[right if step else base + place - right] = entry
    return right + step


@inline
def _divide(
    entries: np.ndarray,
    source: int,
    target: int,
    n_left: int,
    size: int,
    lanes: int,
    steps: np.ndarray,
) -> None:
    """Copy a group's stretch with the left rows first. `steps` is 0 for those, else `_STEP`."""
    stop = _at(source + size * FEW_LANES)
    for lane in range(0, lanes, 2):
        place, right = _at(source + lane), _at(target + lane + n_left * FEW_LANES)
        base, beside = right + _at(target - source), right + _at(1)
        while place < stop:
            right = _move(entries, place, base, right, steps)
            beside = _move(entries, place + _at(1), base + _at(1), beside, steps)
            place += _STEP


@inline
def _send_queries(
    queries: np.ndarray,
    feature: np.uintp,
    threshold: float,
    node: Node,
    splits: np.ndarray,
    asked: np.ndarray,
    deepest: np.ndarray,
) -> int:
    """Give the node's queries the mean of their side, sort them by it, and say where they part."""
    between = node.first
    for i in range(node.first, node.last):
        query = asked[_at(i)]
        goes_right = queries[feature, query] > threshold
        asked[_at(i)], asked[_at(between)] = asked[_at(between)], query
        deepest[query] = splits[_at(_MEANS + goes_right), feature]
        between += 1 - goes_right
    return between


@inline
def _note_cuts(
    node: Node, max_depth: np.ndarray, min_split: np.ndarray, asked: np.ndarray, cut: np.ndarray
) -> None:
    """Keep the node's mean for its queries, in the forests in which it is a leaf."""
    for c in range(len(cut)):
        is_reached = (node.depth <= max_depth[c]) & (node.parent_size >= min_split[c])
        if is_reached & ((node.depth == max_depth[c]) | (node.stop - node.start < min_split[c])):
            for i in range(node.first, node.last):
                cut[c, asked[_at(i)]] = node.mean


@kernel
def grow_forest(
    x: np.ndarray,
    sorted_rows: np.ndarray,
    y: np.ndarray,
    used: np.ndarray,
    queries: np.ndarray,
    growth: Growth,
    cuts: Cuts,
    out: np.ndarray,
    importance: np.ndarray,
    classes: np.ndarray | None = None,
    kept: np.ndarray | None = None,
) -> int:
    """Learn from the rows `used`, and add each forest's predictions to `out` (forest, query).

    `x` and `queries` are (feature, row), and `y` is finite and within -1 to 1, all in float32.
    `sorted_rows` has the rank and row of each value, in rising order. Unless `importance` is empty,
    whole trees are grown, and each adds every feature's share of the squared error that it removed.

    With `classes`, which is room of (2, classes, FEW_LANES), `y` numbers them and only the
    importance has a meaning. `kept` gets a row for each node, the roots first, and their number is
    returned. A right child follows the left one, and a leaf is its own `LEFT`.
    """
    seed, draws, min_leaf, n_tried, orders, turns = growth
    n_trees, max_depth, min_split = cuts
    (n_features, n_rows), n_queries, is_whole = x.shape, queries.shape[1], len(importance) > 0
    groups = turns.shape[1] // FEW_LANES
    span = (2 * draws + 1) * FEW_LANES  # a spare lane holds one row, so all of it may go right
    entries = aligned((2 * groups * span,), np.int64)
    entries[:] = 0
    targets = y.view(np.int32) & np.int32(~_WEIGHT)
    weights, drawn = np.empty(n_rows, np.int32), np.empty(n_rows, np.int64)
    steps, splits = np.zeros(n_rows, np.uint8), np.zeros((5, groups * FEW_LANES), np.float32)
    asked, removed = np.arange(n_queries).astype(np.uint32), np.zeros(n_features)
    deepest, cut = np.empty(n_queries, np.float32), np.empty(out.shape, np.float32)
    stack, n_kept = np.empty(draws + 2, _NODE), n_trees.max()
    most_depth, least_size = max_depth.max(), max(min_split.min(), 2 * min_leaf)
    has_cuts = max_depth.min() < most_depth or min_split.max() > least_size

    for tree in range(n_trees.max()):
        root, total = stack[0], 0.0
        root.key = bootstrap(seed, tree, draws, used, weights)
        for row in range(n_rows):
            drawn[row] = (np.int64(targets[row] | weights[row]) << 32) * (weights[row] > 0)
            total += weights[row] * np.float64(y[row])
        root.start, root.stop = 0, _fill_root(sorted_rows, drawn, entries, span)
        root.first, root.last, root.depth, root.parent_size = 0, n_queries, 0, 2**62
        root.weight = weights.sum()
        root.mean = total / root.weight
        deepest[:], cut[:], removed[:] = root.mean, np.nan, 0
        root.place = tree
        if kept is not None:
            kept[tree] = 0.0, np.inf, float(tree), np.float64(root.mean)
        waiting = int(root.stop >= least_size)
        while waiting:
            waiting -= 1
            node = stack[_at(waiting)]
            start, stop, first, last = node.start, node.stop, node.first, node.last
            depth, key, weight = node.depth, node.key, node.weight
            here = (depth & 1) * groups * span + start * FEW_LANES
            there = (~depth & 1) * groups * span + start * FEW_LANES
            chosen = _best_feature(
                entries, here, span, node, (min_leaf, n_tried, orders, turns), splits, classes
            )
            if chosen < 0:
                continue
            f = _at(chosen)
            removed[f] += splits[_GAIN, f] * weight
            n_left, left_weight = np.int64(splits[_N_LEFT, f]), splits[_LEFT_WEIGHT, f]
            place = _at(here) + f // _STEP * _at(span) + f % _STEP
            edge = place + _at(n_left) * _STEP
            below, above = _at(entries[edge - _STEP] & _ROW), _at(entries[edge] & _ROW)
            threshold = (np.float64(x[f, below]) + x[f, above]) / 2
            between = _send_queries(queries, f, threshold, node, splits, asked, deepest)
            if has_cuts:
                _note_cuts(node, max_depth, min_split, asked, cut)
            if kept is not None:
                kept[node.place, :MEAN] = float(f), threshold, float(n_kept)
                for side in range(2):
                    mean = np.float64(splits[_MEANS + side, f])
                    kept[n_kept + side] = 0.0, np.inf, float(n_kept + side), mean

            before = waiting
            for side in range(2):
                child = stack[_at(waiting)]
                child.start, child.stop = (
                    (start + n_left, stop) if side else (start, start + n_left)
                )
                child.first, child.last = (between, last) if side else (first, between)
                child.weight = weight - left_weight if side else left_weight
                child.mean, child.key = splits[_MEANS + side, f], _mixed(key + side)
                child.depth, child.parent_size = depth + 1, stop - start
                child.place, n_kept = n_kept, n_kept + 1
                may_split = (child.stop - child.start >= least_size) & (depth + 1 < most_depth)
                waiting += may_split & (is_whole | (child.last > child.first))
            if waiting > before:
                end = place + _at(stop - start) * _STEP
                while place < end:
                    steps[_at(entries[place] & _ROW)] = FEW_LANES * (place >= edge)
                    place += _STEP
                for group in range(groups):
                    lanes, skip = min(n_features - group * FEW_LANES, FEW_LANES), group * span
                    _divide(entries, here + skip, there + skip, n_left, stop - start, lanes, steps)

        for c in range(len(n_trees)):
            if tree < n_trees[c]:
                for q in range(n_queries):
                    out[c, q] += (deepest[q] if np.isnan(cut[c, q]) else cut[c, q]) / n_trees[c]
        in_all = max(np.sum(removed), 1e-300)
        for feature in range(len(importance)):
            importance[feature] += removed[feature] / in_all
    return n_kept
