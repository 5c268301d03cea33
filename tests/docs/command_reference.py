"""Makes docs/commands.md from what the program's --help prints."""

import re

from tests.acceptance.command import call

INTRODUCTION = """# Commands

This page is generated from `npuc --help`. Results go to stdout; progress, warnings and errors go to stderr.

| Exit status | Means |
|---|---|
| 0 | Done |
| 1 | The model or the data was refused, or a threshold was missed |
| 2 | Wrong usage |
"""

# Help starts at a fixed column: on the same line, or on the next if the option is too long.
HELP_COLUMN = 30


def section(text, title):
    found = re.search(rf"^{title}:\n((?: .*\n)*)", text, re.MULTILINE)
    return found[1].splitlines() if found else []


def rows(lines):
    table = {}
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if line[:HELP_COLUMN].strip():
            is_wrapped = following.startswith(" " * HELP_COLUMN)
            name, meaning = (line, following) if is_wrapped else (line[:HELP_COLUMN], line[HELP_COLUMN:])
            table[name.strip()] = meaning.strip()
    return table


def cell(text):
    return text.replace("|", "\\|")


def flag_of(option):
    return re.search(r"--[\w-]+", option)[0]


def command_page(name, text, described):
    """An option that an earlier command has, with the same meaning, is only named."""
    usage = re.search(r"^Usage: (.*)", text, re.MULTILINE)[1]
    arguments = {argument.split()[0]: meaning for argument, meaning in rows(section(text, "Positionals")).items()}
    own, shared = dict(arguments), {}
    for option, meaning in rows(section(text, "Options")).items():
        first = described.setdefault((option, meaning), name)
        if first != name and option != "-h,--help":
            shared.setdefault(first, []).append(f"`{flag_of(option)}`")
        elif option != "-h,--help":
            own[option.replace(",--", ", --")] = meaning
    lines = [f"## `{name}`", "", text.splitlines()[0], "", "```text", usage, ""]
    lines += [example.strip() for example in section(text, "Examples")] + ["```", ""]
    if own:
        lines += ["| Argument or option | Meaning |", "|---|---|"]
        lines += [f"| `{cell(option)}` | {cell(meaning)} |" for option, meaning in own.items()] + [""]
    for first, flags in shared.items():
        lines += [f"As for [`{first}`](#{first}): {', '.join(flags)}.", ""]
    return "\n".join(lines)


def reference(npuc):
    commands, described = rows(section(call(npuc, "--help"), "Commands")), {}
    index = "".join(f"| [`{name}`](#{name}) | {summary} |\n" for name, summary in commands.items())
    pages = [command_page(name, call(npuc, name, "--help"), described) for name in commands]
    return "\n".join([INTRODUCTION, "| Command | Does |\n|---|---|\n" + index, *pages])
