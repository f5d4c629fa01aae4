"""Finding the rows that stand for the same leaf: identical files, and edited copies."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from leafscout.results.rows import ResultRow

EDITED_NAME_PATTERN = re.compile(
    r"(?:[ _-]+\(?(?:edit(?:ed)?|copy|crop(?:ped)?|enhanced(?:-nr|-sr)?|resized|rotated|effects"
    r"|export(?:ed)?|converted|scaled|small|web"
    r"|bearbeitet|kopie|modifié|copie|editado|copia|modificato|bewerkt)(?:[ _-]?\(?\d+\)?)?\)?)+$"
    r"|^copy of |(?<=^IMG_)E(?=\d{4}$)",
    re.IGNORECASE,
)
"""What editors and file managers add to a file's stem. The page's JavaScript uses it too."""
_EXPORT_DIRECTORY_PATTERN = re.compile(
    r"/(?:edit(?:ed|s)?|export(?:ed|s)?|converted|cropped|resized|copies)$", re.IGNORECASE
)
_COUNTER_PATTERN = re.compile(r"(?: ?\(\d+\)|~\d+)$")


def mark_identical_files(files: Iterable[Sequence[ResultRow]]) -> Iterator[ResultRow]:
    """Mark identical files as their rows stream past. Only `group_copies` finds edited ones."""
    first_paths: dict[str, str] = {}
    for rows in files:
        for row in rows:
            first_path = first_paths.get(row.sha256)
            yield replace(row, duplicate_of=first_path) if first_path else row
        if rows and rows[0].sha256:
            first_paths.setdefault(rows[0].sha256, rows[0].record.path or "")


def group_copies(rows: Sequence[ResultRow]) -> list[list[int]]:
    """Return the indices of each set of two or more rows for one leaf, the one to count first.

    A measured photo's rows are preferred to the single row of the same photo, which joins leaf 0.
    The choice does not change when a spreadsheet sorts rows that are already marked.
    """
    originals = _find_original_hashes(rows)
    leaf_indices: defaultdict[str, set[int]] = defaultdict(set)
    for row in rows:
        if row.leaf_index is not None:
            leaf_indices[row.sha256].add(row.leaf_index)
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        if content_id := originals.get(row.sha256, row.sha256) or row.entry_id:
            # A leaf that only the edited copy has, as after a rotation, is no further leaf.
            is_extra = row.leaf_index not in leaf_indices.get(content_id, ())
            groups[content_id, 0 if is_extra else row.leaf_index].append(index)

    def rank_row(index: int) -> tuple[bool, ...]:
        row = rows[index]
        is_error, is_edited = row.record.status == "error", row.sha256 in originals
        return is_error, is_edited, row.leaf_index is None, bool(row.duplicate_of)

    return [sorted(group, key=rank_row) for group in groups.values() if len(group) > 1]


def split_path(path: str | None) -> tuple[str, str]:
    """Return the directory and the stem of `path`, which may be from another operating system."""
    directory, _, name = (path or "").replace("\\", "/").rpartition("/")
    return directory, name.rpartition(".")[0] or name


def _find_original_hashes(rows: Sequence[ResultRow]) -> dict[str, str]:
    """Map the hash of each edited or converted copy to its original's in the same directory.

    A subdirectory such as `edited/` belongs to its parent.
    """
    rows_by_directory = {split_path(row.record.path)[0]: row for row in rows}
    edits, conversions = defaultdict(list), defaultdict(list)
    for row in sorted(rows, key=_rank_name):
        if row.sha256 and row.record.status != "error":
            directory, stem = split_path(row.record.path)
            parent = _EXPORT_DIRECTORY_PATTERN.sub("", directory)
            is_exported = parent != directory and parent in rows_by_directory
            source = rows_by_directory[parent] if is_exported else row
            location = (source.block, source.tree, parent)
            unedited_stem = EDITED_NAME_PATTERN.sub("", stem)
            edits[location, unedited_stem].append((row, is_exported or unedited_stem != stem))
            # Different photos also get names like `a.png` or `a (2).jpg` beside `a.jpg`.
            if row.capture.time:
                conversions[location, _COUNTER_PATTERN.sub("", stem), row.capture.time].append(row)
    pairs = [
        (copy, original)
        for original, *copies in conversions.values()
        if not _COUNTER_PATTERN.search(split_path(original.record.path)[1])
        for copy in copies
    ]
    for files in edits.values():
        for copy in (row for row, is_edited in files if is_edited):
            time = copy.capture.time
            candidates = (row for row, _ in files if not time or row.capture.time in {time, None})
            pairs.append((copy, next(candidates)))
    originals: dict[str, str] = {}
    for copy, original in pairs:
        if (sha256 := originals.get(original.sha256, original.sha256)) != copy.sha256:
            originals.setdefault(copy.sha256, sha256)
    return originals


def _rank_name(row: ResultRow) -> tuple[int, int, str]:
    directory, stem = split_path(row.record.path)
    return len(stem), len(directory), (row.record.path or "").lower()
