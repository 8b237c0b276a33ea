"""A pair of axes to draw on. It uses Pillow, since importing Matplotlib takes a quarter of a small build."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

Point = tuple[float, float]
"""From (0, 0) at the lower left corner of the axes to (1, 1) at the upper right."""

_WIDTH, _HEIGHT = 990, 484
_LEFT, _BOTTOM, _TITLE_WIDTH = 84, 424, 880
# Pillow does not smooth lines, so the chart is drawn this much larger and then shrunk.
_ZOOM = 2
_INK, _GRID = "#1a1a1a", "#e4e4e4"
_TICK = 5
_STEPS_PER_DECADE = ((1, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    is_log: bool = True

    def place(self, value: float) -> float:
        """From 0 to 1. Values below the axis lie at its start."""
        scale = math.log if self.is_log else float
        return (scale(max(value, self.low)) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def ticks(self) -> list[int]:
        """At most ten round numbers."""
        if self.is_log:
            choices = ([step * 10**n for n in range(13) for step in steps] for steps in _STEPS_PER_DECADE)
        else:
            choices = ([*range(0, 11 * step * 10**n, step * 10**n)] for n in range(13) for step in (1, 2, 5))
        for choice in choices:
            if len(ticks := [tick for tick in choice if self.low <= tick <= self.high]) <= 10:
                break
        return ticks


class Chart:
    def __init__(self, title: str, x: Axis, y: Axis, *, top: int, right: int) -> None:
        """`top` and `right` are the margins, in pixels."""
        self._x, self._y = x, y
        self._width, self._height = _WIDTH - right - _LEFT, _BOTTOM - top
        self._image = Image.new("RGB", (_WIDTH * _ZOOM, _HEIGHT * _ZOOM), "white")
        self._draw = ImageDraw.Draw(self._image)
        size = next((size for size in range(19, 9, -1) if _font(size).getlength(title) < _TITLE_WIDTH * _ZOOM), 9)
        self._draw.text((_LEFT * _ZOOM, 29 * _ZOOM), title, _INK, _font(size), "ls")
        for tick in y.ticks():
            self.line([(0, y.place(tick)), (1, y.place(tick))], _GRID)

    def line(self, points: Sequence[Point], color: str, width: float = 1) -> None:
        self._draw.line([*map(self._pixel, points)], color, round(width * _ZOOM), "curve")

    def dot(self, point: Point, color: str) -> None:
        self._draw.circle(self._pixel(point), 3 * _ZOOM, color)

    def bar(self, left: float, right: float, height: float, color: str) -> None:
        self._draw.rectangle((self._pixel((left, height)), self._pixel((right, 0))), color)

    def text(self, point: Point, text: str, color: str, anchor: str, size: int = 14) -> None:
        """`anchor` is in Pillow's notation."""
        self._draw.text(self._pixel(point), text, color, _font(size), anchor, align="center")

    def save(self, path: Path) -> None:
        """Adds the axes last, so that nothing covers them."""
        across, up = 1 / self._width, 1 / self._height
        self.line([(0, 1), (0, 0), (1, 0)], _INK)
        for tick in self._x.ticks():
            place = self._x.place(tick)
            self.line([(place, 0), (place, -_TICK * up)], _INK)
            self.text((place, -2 * _TICK * up), _short(tick), _INK, "mt", 15)
        for tick in self._y.ticks():
            place = self._y.place(tick)
            self.line([(0, place), (-_TICK * across, place)], _INK)
            self.text((-2 * _TICK * across, place), _short(tick), _INK, "rm", 15)
        self.text((0.5, -44 * up), self._x.label, _INK, "ms", 15)
        strip = Image.new("RGB", (self._height * _ZOOM, 24 * _ZOOM), "white")
        ImageDraw.Draw(strip).text((strip.width / 2, strip.height / 2), self._y.label, _INK, _font(15), "mm")
        self._image.paste(strip.transpose(Image.Transpose.ROTATE_90), (10 * _ZOOM, (_BOTTOM - self._height) * _ZOOM))
        self._image.reduce(_ZOOM).save(path, "PNG")

    def _pixel(self, point: Point) -> tuple[int, int]:
        return round((_LEFT + point[0] * self._width) * _ZOOM), round((_BOTTOM - point[1] * self._height) * _ZOOM)


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size * _ZOOM)


def _short(number: float) -> str:
    power = min(int(math.log10(max(number, 1))) // 3, 4)
    return f"{number / 1000**power:g}{['', 'k', 'M', 'B', 'T'][power]}"
