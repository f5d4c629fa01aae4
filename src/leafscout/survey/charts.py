"""Progress curves, laid out in percentages so that text keeps its size at any width."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import NamedTuple

_AXIS_MAXIMA = (0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)
_MIN_TICK_SPACING = 0.22


class Point(NamedTuple):
    day: date
    value: float
    low: float | None
    high: float | None


class Chart(NamedTuple):
    series: Mapping[str, Sequence[Point]]
    threshold: float | None
    axis_maximum: float
    days: list[date]

    @classmethod
    def from_series(
        cls, series: Mapping[str, Sequence[Point]], threshold: float | None = None
    ) -> "Chart | None":
        """Return None with fewer than two days."""
        points = [point for each in series.values() for point in each]
        days = sorted({point.day for point in points})
        if len(days) < 2:
            return None
        maximum = choose_axis_maximum([threshold, *(point.high or point.value for point in points)])
        return cls(series, threshold, maximum, days)

    def compute_x(self, day: date) -> float:
        return (day - self.days[0]) / (self.days[-1] - self.days[0])

    def compute_y(self, value: float) -> float:
        return 1 - value / self.axis_maximum

    def list_ticks(self) -> list[date]:
        """Return the latest day, and earlier ones whose labels don't overlap on a phone."""
        ticks = [self.days[-1]]
        for day in reversed(self.days):
            if self.compute_x(ticks[-1]) - self.compute_x(day) >= _MIN_TICK_SPACING:
                ticks.append(day)
        return ticks


def choose_axis_maximum(values: Iterable[float | None]) -> float:
    maximum = max(value or 0 for value in values)
    return next((limit for limit in _AXIS_MAXIMA if limit >= maximum), 1.0)
