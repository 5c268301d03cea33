"""Runs clang-tidy, skipping each file that was clean before with the same content, headers, flags and checks.

Clean results are remembered under $XDG_CACHE_HOME/npuc/tidy, so that every checkout shares them.
Most of clang-tidy's time goes to the system's headers, so a folder's files are checked as one where they can be.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from scripts.lint.includes import includes_of

TIDY = "clang-tidy-19"
ROOT = Path.cwd()
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "npuc" / "tidy"
MOST_TOGETHER = 12
PRECOMPILED = re.compile(r" -Winvalid-pch -include \S+")

# What a line that starts at the margin defines: a type, an alias, a constant or a function.
DEFINITION = re.compile(r"^(?:(?:struct|class|enum class|using) (\w+)|\w[^(=\n]*?[ *&](\w+)(?:\(| =|\{))", re.MULTILINE)


@cache
def text_of(file: Path) -> str:
    return file.read_text()


def output_of(*command: str) -> str:
    return (
        subprocess.run(command, capture_output=True, text=True, check=False).stdout if shutil.which(command[0]) else ""
    )


@cache
def toolchain() -> str:
    """Stands for the linter and for the system's headers."""
    version = [line for line in output_of(TIDY, "--version").splitlines() if "version" in line]
    return f"{version} {output_of('dpkg-query', '-W', 'libstdc++-*-dev', 'libfmt-dev', 'libgtest-dev')}"


@dataclass(frozen=True)
class Unit:
    source: Path
    command: str

    def files(self) -> set[Path]:
        """The source, and the project's own headers that it reaches."""
        folders = [Path(word.removeprefix("-I")) for word in shlex.split(self.command) if str(ROOT) in word]
        reached, pending = set(), [self.source]
        while pending:
            file = pending.pop()
            if file not in reached:
                reached.add(file)
                candidates = (f / path for _, path in includes_of(text_of(file)) for f in (file.parent, *folders))
                pending += [path for path in candidates if path.is_relative_to(ROOT) and path.is_file()]
        return reached

    def flags(self) -> list[str]:
        words = shlex.split(PRECOMPILED.sub("", self.command))
        return words[1 : words.index("-o")]

    def names(self) -> set[str]:
        return {first or second for first, second in DEFINITION.findall(text_of(self.source))}

    def goes_with(self, other: Unit) -> bool:
        is_alike = other.source.parent == self.source.parent and other.flags() == self.flags()
        return is_alike and not other.names() & self.names()

    def key(self) -> str:
        files = [*sorted(self.files()), ROOT / ".clang-tidy"]
        parts = [toolchain(), *self.flags(), *(f"{file}\n{text_of(file)}" for file in files)]
        return hashlib.sha256("\0".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def sources_in(file: Path) -> list[Path]:
    """The build compiles some sources in batches, through a generated file that includes them."""
    return [Path(path) for _, path in includes_of(text_of(file))] if file.parent.name == "Unity" else [file]


def units_for(files: list[Path]) -> list[Unit]:
    """The sources among the files, and for each header that none of those reaches, one source that does."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    units = {source: Unit(source, entry["command"]) for entry in entries for source in sources_in(Path(entry["file"]))}
    wanted = [ROOT / file for file in files]
    chosen = [units[file] for file in wanted if file in units]
    reached = {file for unit in chosen for file in unit.files()}
    for header in wanted:
        if header.suffix == ".h" and header not in reached:
            reader = next((unit for unit in units.values() if header in unit.files()), None)
            if reader:
                chosen.append(reader)
                reached |= reader.files()
    return chosen


def batches_of(units: list[Unit]) -> list[list[Unit]]:
    batches: list[list[Unit]] = []
    for unit in units:
        batch = next(
            (batch for batch in batches if len(batch) < MOST_TOGETHER and all(map(unit.goes_with, batch))), None
        )
        if batch:
            batch.append(unit)
        else:
            batches.append([unit])
    return batches


def is_clean(batch: list[Unit]) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", dir=BUILD) as joined:
        joined.write("".join(f'#include "{unit.source}"\n' for unit in batch))
        joined.flush()
        command = [TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", joined.name, "--", *batch[0].flags()]
        done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=BUILD)
    if "clang-diagnostic-error" in done.stdout and len(batch) > 1:  # They may only be in each other's way.
        first, second = is_clean(batch[: len(batch) // 2]), is_clean(batch[len(batch) // 2 :])
        return first and second
    if done.returncode != 0:
        print((done.stdout or done.stderr).replace(f"{ROOT}/", ""), end="", flush=True)
        return False
    for unit in batch:
        (CACHE / unit.key()).touch()
    return True


def run_clang_tidy(files: list[Path]) -> bool:
    if not files:
        return True
    CACHE.mkdir(parents=True, exist_ok=True)
    unchecked = [unit for unit in units_for(files) if not (CACHE / unit.key()).exists()]
    with ThreadPoolExecutor(int(os.environ.get("NPUC_JOBS") or os.cpu_count() or 1)) as pool:
        return all(list(pool.map(is_clean, batches_of(unchecked))))
