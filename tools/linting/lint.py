"""Runs the formatters, the linters, the type checker and the check of links.

Warnings are errors. clang-tidy is slow, so it skips a file that it has passed on this machine with
the same content, project headers, flags and checks.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from clang_tidy import LINTERS, output_of, passes_clang_tidy
from links import has_no_dead_link
from type_names import has_distinct_type_names

ROOT = Path(__file__).resolve().parents[2]
# These warnings ask for rule sets that would have to be downloaded; Bazel 7 has them built in.
BUILDIFIER_OPTIONS = [
    "-lint=warn",
    "-warnings=-native-cc-binary,-native-cc-common,-native-cc-info,-native-cc-library,"
    "-native-cc-test,-native-sh-binary,-native-sh-test",
]


def passes(linter: str, options: list[str], files: list[str]) -> bool:
    if not files:
        return True
    print(f"{linter}: {len(files)} files", flush=True)
    return subprocess.run([str(LINTERS / linter), *options, *files], check=False).returncode == 0


def is_shell_script(file: str) -> bool:
    with Path(file).open("rb") as stream:
        return stream.readline() == b"#!/bin/bash\n"


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/lint", description=__doc__)
    parser.add_argument("paths", nargs="*", help="files or folders; default: the whole checkout")
    parser.add_argument("--all", action="store_true", help="ignore earlier clang-tidy passes")
    parser.add_argument("--fix", action="store_true", help="reformat files in place")
    parser.add_argument("--quick", action="store_true", help="skip clang-tidy")
    options = parser.parse_args()
    paths = [str(Path(path).resolve()) for path in options.paths]
    os.chdir(ROOT)
    listed = output_of("git", "ls-files", "-z", "-co", "--exclude-standard", "--", *paths)
    files = sorted(file for file in listed.split("\0") if Path(file).is_file())

    cpp = [file for file in files if file.endswith((".cc", ".h", ".cu", ".cuh"))]
    starlark = [file for file in files if file.endswith(("BUILD", "WORKSPACE", ".bzl"))]
    python = [file for file in files if file.endswith(".py")]
    python_source = [
        file
        for file in python
        if not file.startswith("tests/") and not Path(file).name.startswith("test_")
    ]
    fix = options.fix
    results = [
        passes("clang-format", ["-i"] if fix else ["--dry-run", "-Werror"], cpp),
        passes(
            "buildifier", [*BUILDIFIER_OPTIONS, "-mode=fix" if fix else "-mode=check"], starlark
        ),
        passes("ruff", ["format", "--quiet", *([] if fix else ["--diff"])], python),
        passes("ruff", ["check", "--quiet", *(["--fix"] if fix else [])], python),
        passes("mypy", ["--config-file=mypy.ini"], python_source),
        passes(
            "shellcheck", ["--external-sources"], [file for file in files if is_shell_script(file)]
        ),
        has_distinct_type_names(cpp),
        has_no_dead_link(files, ROOT),
        options.quick or passes_clang_tidy(files, options.all),
    ]
    if options.quick:
        print("clang-tidy: SKIPPED (--quick)")
    print("lint: clean" if all(results) else "lint: FAILED")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
