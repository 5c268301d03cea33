"""The text, the flags and the page."""

import fnmatch
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from urllib.parse import unquote

import numpy as np
import onnx
import pytest

from tests.validate.models import IMAGES, classifier, command, quantized, renamed

FLOAT = classifier()
BROKEN = quantized(FLOAT, IMAGES, times={"conv2": 16})
HOSTILE = "-/a:b 'c' \"d\" </script><!--<img src=x onerror=alert(1)> $(e) `f` [0]*?\\ \x1b[31m\n\x9bé=/*DATA*/"


def hostile(name):
    return HOSTILE + name if name.startswith(("conv2", "relu2", "logits")) else name


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.scripts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.tags and self.tags[-1][0] == "script" and data.strip():
            self.scripts.append(data)


def test_the_verdict_comes_first(validate):
    lines = validate(FLOAT, BROKEN, IMAGES).out.splitlines()
    assert re.fullmatch(r"The output 'logits' is at [\d.]+ dB over 12 samples\. 1 layer is to blame\.", lines[0])
    assert lines[2] == "1. 'relu2' (Conv+Relu): range too wide"
    assert "  --layer conv2.node=16a8w \\" in lines


def test_hostile_names_stay_text(validate, report, tmp_path):
    models = renamed(FLOAT, hostile), renamed(BROKEN, hostile)
    found = report(*models, IMAGES, "--html", tmp_path / "report.html")
    assert found["blame"][0]["tensor"] == HOSTILE + "relu2"
    assert list(found["outputs"]) == [HOSTILE + "logits"]

    page = Page((tmp_path / "report.html").read_text())
    assert [tag for tag, _ in page.tags if tag in ("script", "img")] == ["script", "script"]
    assert json.loads(page.scripts[0])["blame"] == found["blame"]

    done = validate(*models, IMAGES, "--verbose", "--min-sqnr", 99)
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", done.out + done.err)
    flags = done.out.split("`npuc quantize`:\n")[1].split("\n\n")[0]
    words = subprocess.run(["bash", "-c", f"printf '%s\\0' {flags}"], capture_output=True, check=True).stdout
    glob = words.decode().split("\0")[1].rpartition("=")[0]
    assert glob == found["suggested_layers"][0]["glob"]
    pattern = re.sub(r"\\(.)", lambda match: f"[{match[1]}]", glob)  # Python's globs have no backslash.
    assert fnmatch.filter([each.name for each in models[0].graph.node], pattern) == [HOSTILE + "conv2.node"]


def test_quantize_takes_the_printed_flags_and_they_mend(npuc, validate, tmp_path):
    model = renamed(FLOAT, hostile)

    def quantize(flags):
        line = f'"$0" quantize float.onnx --calibration data.npz --scheme 8a8w -o mended.onnx {flags}'
        done = command("bash", "-c", line, npuc, cwd=tmp_path)
        assert done.status == 0, done.err
        return onnx.load(tmp_path / "mended.onnx")

    validate(model, model, IMAGES)  # For its files.
    plain = quantize("")
    flags = validate(model, plain, IMAGES).out.split("`npuc quantize`:\n")[1].split("\n\n")[0]
    assert "</script>" in flags
    before, after = (
        validate(model, each, IMAGES, "--json").report["outputs"][hostile("logits")]["sqnr_db"]
        for each in (plain, quantize(flags))
    )
    assert after > before + 2


def test_the_page_needs_no_other_file_and_has_each_layers_values(validate, tmp_path):
    validate(FLOAT, BROKEN, IMAGES, "--html", tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text())
    assert not [attributes for _, attributes in page.tags if {"src", "href"} & attributes.keys()]

    histogram = json.loads(page.scripts[0])["layers"][0]["histogram"]
    edges = histogram["start"] + histogram["width"] * np.arange(len(histogram["counts"]) + 1)
    assert histogram["counts"] == np.histogram(IMAGES["x"], edges)[0].tolist()
    assert sum(histogram["counts"]) == IMAGES["x"].size


def test_the_page_replaces_no_input(npuc, tmp_path):
    onnx.save(
        classifier(), tmp_path / "float.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0
    )
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data" / "0.npy", IMAGES["x"])
    for name in ("float.onnx", "weights.bin", "data/0.npy"):
        before = (tmp_path / name).read_bytes()
        done = command(npuc, "validate", "float.onnx", "float.onnx", "--data", "data", "--html", name, cwd=tmp_path)
        assert done.status == 2
        assert (tmp_path / name).read_bytes() == before


def test_a_missing_folder_is_refused_before_the_work(validate, tmp_path):
    done = validate(FLOAT, BROKEN, IMAGES, "--html", tmp_path / "none" / "report.html")
    assert (done.status, done.out) == (1, "")


USE_THE_PAGE = """<script>
const names = () => [...document.querySelectorAll("#layers tr:not([hidden]) .name")].map((cell) => cell.textContent);
const press = (title) => [...document.querySelectorAll("th button")].find((b) => b.textContent === title).click();
const seen = { images: document.images.length, plotted: document.querySelectorAll("#plot circle").length };
press("own");
seen.sorted = names();
press("own");
seen.reversed = names();
const plot = document.querySelector("#plot svg");
const dot = plot.querySelector("circle").getBoundingClientRect();
plot.dispatchEvent(new MouseEvent("mousemove", { clientX: dot.x + dot.width / 2 }));
seen.pointed = document.querySelector("#detail .name").textContent;
byId("search").value = "CONV1.node";
byId("search").dispatchEvent(new Event("input"));
seen.found = names();
document.body.textContent = encodeURIComponent(JSON.stringify(seen));
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Debian's chromium")
def test_the_page_in_a_browser(report, tmp_path):
    page = tmp_path / "report.html"
    layers = report(renamed(FLOAT, hostile), renamed(BROKEN, hostile), IMAGES, "--html", page)["layers"]
    page.write_text(page.read_text() + USE_THE_PAGE)
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    dump = command(
        "chromium",
        "--headless",
        "--no-sandbox",
        *offline,
        f"--user-data-dir={tmp_path}/profile",
        "--dump-dom",
        page.as_uri(),
    )
    seen = json.loads(unquote(re.search(r"<body>(%7B.*)</body>", dump.out)[1]))

    def shown(layer):
        return re.sub(r"[\x00-\x1f\x9b]", lambda match: f"\\x{ord(match[0]):02x}", layer["tensor"])

    assert (seen["images"], seen["plotted"]) == (0, len(layers))
    assert seen["sorted"] == [shown(layer) for layer in sorted(layers, key=lambda layer: layer["own"]["sqnr_db"])]
    assert seen["reversed"][-1] == seen["sorted"][0]
    assert (seen["pointed"], seen["found"]) == ("x", ["relu1"])
