"""Diagnoses as a table for people. Not through Rich, which needs every row before it prints."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TextIO, TypeVar

from leafscout.cli.terminal import escape_control_characters
from leafscout.diagnosis.diseases import advice_for, describe_labels, plain_name
from leafscout.diagnosis.model_file import ModelInfo
from leafscout.diagnosis.record import NOT_APPLE_LEAF, Record

R = TypeVar("R", bound=Record)

_MAX_DIAGNOSIS_WIDTH = 44
_MAX_PARAGRAPH_WIDTH = 100


def print_table(records: Iterable[R], info: ModelInfo, stream: TextIO) -> Iterator[R]:
    """Print and yield each record. After the last, print a summary and the advice that applies."""
    names = map(describe_labels, [*info.classes, [NOT_APPLE_LEAF]])
    width = min(max(map(len, names)), _MAX_DIAGNOSIS_WIDTH)

    def print_row(diagnosis: str, confidence: str, image_path: str) -> None:
        line = f"{diagnosis:<{width}}  {confidence:<11}  {image_path}"
        print(escape_control_characters(line), file=stream)

    counts = Counter[str]()
    advice: dict[str, None] = {}
    print_row("Diagnosis", "Confidence", "Photo")
    for record in records:
        diagnosis = describe_labels(record.labels) or plain_name(record.status)
        print_row(diagnosis, format_confidence(record), format_path(record))
        counts[plain_name("unsure") if record.status == "unsure" else diagnosis] += 1
        advice.update(dict.fromkeys(list_advice(record)))
        yield record

    totals = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    summary = f"{counts.total():,} photo{'' if counts.total() == 1 else 's'}: {totals}."
    print_paragraphs([summary, *advice], stream)


def format_confidence(record: Record) -> str:
    if record.confidence is None:
        return ""
    # Rounding up to 100% would claim a certainty that no model has.
    percent = ">99%" if record.confidence >= 0.995 else f"{record.confidence:4.0%}"
    return f"{percent} unsure" if record.status == "unsure" else percent


def format_path(record: Record) -> str:
    """Return the path of `record`, followed by its error or its reason for being unsure."""
    cause = record.error or (record.unsure_reason and plain_name(record.unsure_reason))
    return f"{record.path}: {cause}" if cause else str(record.path)


def list_advice(record: Record) -> list[str]:
    """Return the advice for `record`, each text headed by the name that the table shows."""
    keys = record.labels if record.status == "ok" else [record.unsure_reason or record.status]
    return [
        text if text.startswith(name) else f"{name}: {text}"
        for key, name in zip(keys, map(plain_name, keys), strict=True)
        for text in advice_for(replace(record, labels=[key]))
    ]


def print_paragraphs(paragraphs: Iterable[str], stream: TextIO) -> None:
    width = min(shutil.get_terminal_size((_MAX_PARAGRAPH_WIDTH, 0)).columns, _MAX_PARAGRAPH_WIDTH)
    for paragraph in paragraphs:
        text = textwrap.fill(escape_control_characters(paragraph), width, break_on_hyphens=False)
        print(f"\n{text}", file=stream)
