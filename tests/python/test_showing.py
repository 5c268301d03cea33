"""Progress on stderr, and reports in a notebook."""

import html
import io
import re
import sys
import threading

import npuc
import pytest
from npuc import _progress

from tests.python.models import classifier, parse, random, samples

HOSTILE = "<img src=x onerror=alert(1)>$a$"


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.is_terminal, self.shows_count = is_terminal, threading.Event()

    def isatty(self):
        return self.is_terminal

    def write(self, text):
        if "samples" in text:
            self.shows_count.set()
        return super().write(text)


def validate_on(screen, monkeypatch, patience, **options):
    """The last sample waits until a count is shown."""
    for name in ("QUIET_SECONDS", "REDRAW_SECONDS", "LOG_SECONDS"):
        monkeypatch.setattr(_progress, name, 0.001)
    monkeypatch.setattr(sys, "stderr", screen)
    metrics = {"wait": lambda index, *_: screen.shows_count.wait(patience) if index == 11 else None}
    npuc.validate(classifier(), classifier(), samples(), metrics=metrics, **options)
    return screen.getvalue()


def test_progress_is_logged_with_no_callback(monkeypatch):
    shown = validate_on(Screen(is_terminal=False), monkeypatch, 60)
    assert re.search(r"^npuc: validating, \d+ .*samples, \d+ s$", shown, re.MULTILINE)
    assert "\r" not in shown


def test_on_a_terminal_the_line_is_cleared(monkeypatch):
    shown = validate_on(Screen(is_terminal=True), monkeypatch, 60)
    assert "samples" in shown and "\n" not in shown
    assert re.search(r"\r +\r$", shown)


@pytest.mark.parametrize("progress", [False, lambda done, total: None])
def test_false_or_a_callback_silences_it(monkeypatch, progress):
    assert validate_on(Screen(is_terminal=True), monkeypatch, 0.1, progress=progress) == ""


def table_rows(page):
    rows = re.findall(r"<tr>(.*?)</tr>", page)
    return [[html.unescape(cell) for cell in re.findall(r"<t[dh]>(.*?)</t[dh]>", row)] for row in rows]


def test_the_page_has_partitions_and_precisions():
    graph = "(float[1,16] x) => (float[1,5] y) { h = MatMul(x, w1)  e = Erf(h)  y = MatMul(e, w2) }"
    model = parse(graph, w1=random(16, 32) / 4, w2=random(32, 5))
    compiled = npuc.compile(npuc.quantize(model, samples(), scheme="8a8w", layers={"to_y": "16a16w"}))
    for page in (compiled.to_html(), compiled._repr_html_(), npuc.validate(model, compiled, samples()).to_html()):
        rows = table_rows(page)
        assert [row[1] for row in rows if row[0].isdigit()] == ["NPU", "CPU", "NPU"]
        assert ["to_h", "FullyConnected", "8a8w", "NPU"] in rows
        assert ["to_y", "FullyConnected", "16a16w", "NPU"] in rows
    assert "No device file was checked" in compiled.to_html()


def test_names_stay_text_in_a_notebook():
    model = classifier()
    model.graph.node[0].name = model.graph.node[2].output[0] = model.graph.output[0].name = HOSTILE
    quantized = npuc.quantize(model, samples(), target_sqnr=50)
    compiled = npuc.compile(quantized)
    for report in (quantized, compiled, npuc.load(compiled), npuc.validate(model, compiled, samples())):
        shown = report._repr_html_()
        assert "onerror" in shown and "<img" not in shown
