"""usage: examples.py PAGE.md [MODULE...]

Runs a page's examples in order, in the current folder, which gets a copy of examples/. With modules named, it runs only
the examples that need one of them, and fails if there are none.

An example is a fenced block of `sh`, `console` (its "$ " lines) or `python`; a page's Python blocks share their
variables. A comment on the line before a fence changes that:

    <!-- not run: WHY -->
    <!-- needs: MODULE... -->    runs only where those Python modules are installed
    <!-- file: PATH -->          is written to PATH, for a later example; if PATH exists, it must be the same
"""

import re
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[2]
LANGUAGES = {"sh": "sh", "bash": "sh", "shell": "sh", "console": "console", "python": "python", "py": "python"}
BLOCK = re.compile(
    r"^(?: *<!-- *(?P<mark>not run|needs|file): *(?P<detail>[^\n]+?) *-->\n+)?"
    r" *```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Example:
    line: int
    language: str
    code: str
    needs: list[str]
    file: str | None


def examples_of(text):
    for block in BLOCK.finditer(text):
        language, mark, detail = LANGUAGES.get(block["language"]), block["mark"], block["detail"]
        if mark == "file" or (language and mark != "not run"):
            line = text.count("\n", 0, block.start("code")) + 1
            needs = detail.replace(",", " ").split() if mark == "needs" else []
            yield Example(line, language, textwrap.dedent(block["code"]), needs, detail if mark == "file" else None)


def commands_of(transcript):
    return "".join(re.findall(r"^\$ ((?:.*\\\n)*.*\n)", transcript, re.MULTILINE))


def run(example, page, variables):
    where = f"{page}:{example.line}"
    print(where, flush=True)
    if example.file:
        file = Path(example.file)
        if file.exists() and file.read_text() != example.code:
            sys.exit(f"{where} differs from {file}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(example.code)
    elif example.language == "python":
        exec(compile("\n" * (example.line - 1) + example.code, page, "exec"), variables)
    else:
        script = commands_of(example.code) if example.language == "console" else example.code
        if subprocess.run(["bash", "-euxo", "pipefail", "-c", script], stdin=subprocess.DEVNULL).returncode != 0:
            sys.exit(f"{where} failed")


def main(page, *modules):
    if not Path("examples").exists():
        shutil.copytree(ROOT / "examples", "examples")
    examples = list(examples_of(Path(page).read_text()))
    if modules:
        examples = [example for example in examples if set(example.needs) & set(modules)]
        if not examples:
            sys.exit(f"{page} has no example that needs {' or '.join(modules)}")
    variables = {"__name__": "__main__"}
    for example in examples:
        if modules or all(map(find_spec, example.needs)):
            run(example, page, variables)
        else:
            print(f"{page}:{example.line} needs {' and '.join(example.needs)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
