"""Groups the times of a day into few evenly spaced series, since each takes a trigger."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Series(NamedTuple):
    first: int
    step: int
    length: int

    @property
    def members(self) -> range:
        return range(self.first, self.first + self.step * self.length, self.step)


def cover(minutes: Sequence[int], hours: Sequence[int]) -> list[Series]:
    """Return series of minutes since midnight that hold each time once."""
    every_time = [hour * 60 + minute for hour in hours for minute in minutes]
    candidates = [_in_order(every_time)]
    for minute_parts in (_in_order(minutes), _longest_first(minutes)):
        for hour_parts in (_in_order(hours), _longest_first(hours)):
            candidates.append([series for m in minute_parts for h in hour_parts for series in _grid(m, h)])
    fewest = min(candidates, key=len)
    return sorted(fewest)


def _grid(minutes: Series, hours: Series) -> list[Series]:
    if minutes.step * minutes.length == 60 and hours.step == 1:
        return [Series(hours.first * 60 + minutes.first, minutes.step, minutes.length * hours.length)]
    if minutes.length < hours.length:  # `*/7` is nine hourly series
        return [
            Series(hours.first * 60 + minute, hours.step * 60, hours.length) for minute in minutes.members
        ]
    return [Series(hour * 60 + minutes.first, minutes.step, minutes.length) for hour in hours.members]


def _in_order(values: Iterable[int]) -> list[Series]:
    found: list[Series] = []
    for value in values:
        if found and found[-1].length == 1:
            found[-1] = Series(found[-1].first, value - found[-1].first, 2)
        elif found and value == found[-1].members.stop:
            found[-1] = found[-1]._replace(length=found[-1].length + 1)
        else:
            found.append(Series(value, 1, 1))
    return found


def _longest_first(values: Iterable[int]) -> list[Series]:
    left = set(values)
    found = []
    while left:
        options = (_extend(a, max(b - a, 1), left) for a in sorted(left) for b in sorted(left) if b >= a)
        found.append(max(options, key=lambda series: series.length))
        left.difference_update(found[-1].members)
    return found


def _extend(first: int, step: int, values: set[int]) -> Series:
    length = 1
    while first + step * length in values:
        length += 1
    return Series(first, step, length)
