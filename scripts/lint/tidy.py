"""Runs clang-tidy, skipping each file that was clean before with the same content, headers, flags and checks.

Clean results are remembered under $XDG_CACHE_HOME/npuc/tidy, so that every checkout shares them.
"""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from scripts.lint.includes import includes_of

TIDY = "clang-tidy-19"
ROOT = Path.cwd()
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "npuc" / "tidy"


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

    def key(self) -> str:
        configs = [folder / ".clang-tidy" for folder in self.source.parents if folder.is_relative_to(ROOT)]
        files = sorted(self.files()) + [config for config in configs if config.exists()]
        parts = [toolchain(), self.command, *(f"{file}\n{text_of(file)}" for file in files)]
        return hashlib.sha256("\0".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def units_for(files: list[Path]) -> list[Unit]:
    """The sources among the files, and for each header that none of those reaches, one source that does."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    units = {Path(entry["file"]): Unit(Path(entry["file"]), entry["command"]) for entry in entries}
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


def is_clean(unit: Unit) -> bool:
    stamp = CACHE / unit.key()
    if stamp.exists():
        return True
    done = subprocess.run([TIDY, "-p", BUILD, "--quiet", unit.source], capture_output=True, text=True, check=False)
    if done.returncode == 0:
        stamp.touch()
    else:
        print((done.stdout or done.stderr).replace(f"{ROOT}/", ""), end="", flush=True)
    return done.returncode == 0


def run_clang_tidy(files: list[Path]) -> bool:
    if not files:
        return True
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(int(os.environ.get("NPUC_JOBS") or os.cpu_count() or 1)) as pool:
        return all(list(pool.map(is_clean, units_for(files))))
