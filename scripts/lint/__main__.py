"""Runs every linter over the files and folders given, or over the whole project. scripts/lint.sh installs them."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from scripts.lint.includes import check_includes
from scripts.lint.tidy import run_clang_tidy


def project_files(paths: list[str]) -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths]
    names = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split("\0")
    return sorted({Path(name) for name in names if Path(name).is_file()})


def passes(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.run([*command, *files], check=False).returncode == 0


def main() -> int:
    files = project_files(sys.argv[1:])
    cpp = [file for file in files if file.suffix in (".h", ".cpp")]
    python = [file for file in files if file.suffix in (".py", ".pyi")]
    typed = [file for file in python if file.suffix == ".py" and file.parts[0] != "tests"]
    module = [sys.executable, "-m"]
    results = {
        "clang-format": passes(["clang-format-19", "--dry-run", "--Werror"], cpp),
        "includes": check_includes(cpp),
        "ruff format": passes([*module, "ruff", "format", "--quiet", "--diff"], python),
        "ruff check": passes([*module, "ruff", "check", "--quiet"], python),
        "mypy": passes([*module, "mypy", "--no-error-summary"], typed),
        "clang-tidy": run_clang_tidy(cpp),
    }
    failed = [name for name, passed in results.items() if not passed]
    print(f"Failed: {', '.join(failed)}" if failed else f"{len(cpp)} C++ and {len(python)} Python files are clean")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
