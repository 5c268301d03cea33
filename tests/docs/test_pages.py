"""The reference pages agree with the program, and every link leads somewhere."""

import json
import os
import re

import pytest

from tests.acceptance.command import call
from tests.docs.command_reference import reference
from tests.docs.examples import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("bench/**/*.md")])
DENOISER = ROOT / "examples/denoiser"
KEYED_BY_NAMES = {"outputs", "tensors", "attributes", "multiply_adds", "metadata", "metrics"}


def test_the_command_reference_is_current(npuc):
    page = ROOT / "docs/commands.md"
    if os.environ.get("NPUC_UPDATE_DOCS"):
        page.write_text(reference(npuc))
    assert page.read_text() == reference(npuc), "To update it: NPUC_UPDATE_DOCS=1 pytest tests/docs -k reference"


def fields(value, is_keyed_by_names=False):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from () if is_keyed_by_names else (key,)
            yield from fields(item, not is_keyed_by_names and key in KEYED_BY_NAMES)
    elif isinstance(value, list):
        for item in value:
            yield from fields(item)


def test_every_json_field_is_described(npuc, tmp_path):
    model, data, compiled = DENOISER / "float.onnx", DENOISER / "noisy.npy", tmp_path / "model.npuc"
    commands = [
        ("compile", model, "--calibration", data, "--target-sqnr", 40, "-o", compiled),
        ("validate", model, compiled, "--data", data, "--min-sqnr", 1),
        ("inspect", compiled),
        ("bench", compiled, "--profile", "--runs", 1),
    ]
    printed = {field for words in commands for field in fields(json.loads(call(npuc, *words, "--json")))}
    assert printed - set(re.findall(r"`(\w+)`", (ROOT / "docs/json.md").read_text())) == set()


def prose(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
