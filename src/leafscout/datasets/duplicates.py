"""Clustering near-duplicate images in n log n time.

Random projection trees put similar descriptors in one bucket, and only the nearest neighbours in
a bucket are compared in full. A first pass finds resized, flipped and brightened duplicates. A
second pass, with another descriptor and comparison, finds rotated and watermarked ones.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from leafscout.datasets import rotation
from leafscout.datasets.aligned_similarity import match_aligned_pairs
from leafscout.datasets.groups import find_connected_components
from leafscout.datasets.image_similarity import (
    Floats,
    compute_dct_descriptors,
    match_duplicate_pairs,
)
from leafscout.images import Pixels

SEARCH_VERSION = 1
"""Clusters are cached under this number. Increment it whenever they may change."""

_Indices: TypeAlias = NDArray[np.intp]


class _SearchSettings(NamedTuple):
    tree_count: int
    max_bucket_size: int
    min_similarity: float


_FIRST_PASS = _SearchSettings(tree_count=12, max_bucket_size=256, min_similarity=0.9)
# A watermark moves a descriptor further, so its neighbours need larger buckets.
_SECOND_PASS = _SearchSettings(tree_count=8, max_bucket_size=1024, min_similarity=0.62)
_NEIGHBOUR_COUNT = 2
_BATCH_SIZE = 64


def find_duplicate_clusters(thumbnails: Pixels) -> list[int]:
    """Return a cluster id for each thumbnail, shared only with its near-duplicates."""
    if not len(thumbnails):
        return []
    # Sorting by content merges equal thumbnails, and makes the result independent of their order.
    digests = [hashlib.sha256(thumbnail.data).digest() for thumbnail in thumbnails]
    _, distinct, inverse = np.unique(digests, return_index=True, return_inverse=True)
    cluster_ids = _merge_clusters(
        np.arange(len(distinct)),
        np.concatenate([compute_dct_descriptors(thumbnails[b]) for b in _split_batches(distinct)]),
        lambda first, second: match_duplicate_pairs(
            thumbnails[distinct[first]], thumbnails[distinct[second]]
        ),
        _FIRST_PASS,
    )
    return _merge_rotated_clusters(cluster_ids, thumbnails, distinct)[inverse].tolist()


def _merge_rotated_clusters(
    cluster_ids: _Indices, thumbnails: Pixels, indices: _Indices
) -> _Indices:
    """Search among views: each thumbnail as it is, and again with a detected rotation undone."""
    positions = [np.arange(len(indices))]
    matrices: list[Floats] = [np.tile(np.eye(2), (len(indices), 1, 1))]
    for batch in _split_batches(positions[0]):
        rotated, batch_matrices = rotation.find_rotated_frames(thumbnails[indices[batch]])
        positions.append(batch[rotated])
        matrices.append(batch_matrices)
    view_positions, view_matrices = np.concatenate(positions), np.concatenate(matrices)

    def get_views(view_indices: _Indices) -> rotation.Views:
        return rotation.Views(
            thumbnails[indices[view_positions[view_indices]]], view_matrices[view_indices]
        )

    batches = _split_batches(np.arange(len(view_positions)))
    return _merge_clusters(
        cluster_ids[view_positions],
        np.concatenate(
            [rotation.compute_ring_descriptors(get_views(b).warp_thumbnails()) for b in batches]
        ),
        lambda first, second: match_aligned_pairs(get_views(first), get_views(second)),
        _SECOND_PASS,
    )[: len(indices)]


def _merge_clusters(
    cluster_ids: _Indices,
    descriptors: Floats,
    match_pairs: Callable[[_Indices, _Indices], NDArray[np.bool_]],
    settings: _SearchSettings,
) -> _Indices:
    """Return `cluster_ids`, each the lowest index in its cluster, with matching pairs merged."""
    generator = np.random.default_rng(0)
    compared_pairs: set[tuple[int, int]] = set()
    edges = [[index, cluster_id] for index, cluster_id in enumerate(cluster_ids.tolist())]
    edges = [edge for edge in edges if edge[0] != edge[1]]
    for _ in range(settings.tree_count):
        indices = np.arange(len(descriptors))
        pairs = {
            pair
            for bucket in _split_buckets(descriptors, indices, generator, settings.max_bucket_size)
            for pair in _find_nearest_pairs(
                descriptors, bucket, cluster_ids, settings.min_similarity
            )
        }
        for batch in _split_batches(np.array(sorted(pairs - compared_pairs))):
            edges += batch[match_pairs(*batch.T)].tolist()
        compared_pairs |= pairs
        cluster_ids = np.array(find_connected_components(len(descriptors), edges))
    return cluster_ids


def _split_buckets(
    descriptors: Floats, indices: _Indices, generator: np.random.Generator, max_size: int
) -> Iterator[_Indices]:
    if len(indices) <= max_size:
        yield indices
        return
    direction = generator.standard_normal(descriptors.shape[1], np.float32)
    for half in np.array_split(indices[np.argsort(descriptors[indices] @ direction)], 2):
        yield from _split_buckets(descriptors, half, generator, max_size)


def _find_nearest_pairs(
    descriptors: Floats, indices: _Indices, cluster_ids: _Indices, min_similarity: float
) -> Iterator[tuple[int, int]]:
    bucket_descriptors = descriptors[indices]
    similarity = bucket_descriptors @ bucket_descriptors.T
    # Pairs within one cluster get similarity 0, so that only pairs that would merge two remain.
    similarity[cluster_ids[indices, None] == cluster_ids[indices]] = 0
    rows = np.arange(len(indices))
    for _ in range(_NEIGHBOUR_COUNT):
        nearest = similarity.argmax(axis=1)
        for row in np.flatnonzero(similarity[rows, nearest] >= min_similarity):
            first, second = sorted(indices[[row, nearest[row]]].tolist())
            yield first, second
        similarity[rows, nearest] = 0


def _split_batches(indices: _Indices) -> Iterator[_Indices]:
    return (indices[start : start + _BATCH_SIZE] for start in range(0, len(indices), _BATCH_SIZE))
