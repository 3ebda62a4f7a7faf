"""Runs clang-format, buildifier, ruff, mypy, shellcheck and clang-tidy. Warnings are errors.

clang-tidy is slow, so it skips a file that it has passed before with the same content, project
headers, flags and checks: on this machine, or in the clean lint that --record last committed to
tools/clang-tidy-passed.txt. --all lints everything regardless.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LINTERS = Path(sys.prefix) / "bin"
PASSED = Path(sys.prefix) / "clang-tidy-passed"
RECORD = ROOT / "tools/clang-tidy-passed.txt"
COMMON_HEADERS = "tools/build/common_headers.h"
INCLUDE = re.compile(r'^#(?:include|define HWY_TARGET_INCLUDE) "([^"]+)"', re.MULTILINE)
GCC_ONLY_FLAGS = {"-fno-canonical-system-headers", "-Wno-free-nonheap-object", "-Werror"}
# These warnings ask for rule sets that would have to be downloaded; Bazel 7 has them built in.
BUILDIFIER_OPTIONS = [
    "-lint=warn",
    "-warnings=-native-cc-binary,-native-cc-common,-native-cc-info,-native-cc-library,"
    "-native-cc-test,-native-sh-binary,-native-sh-test",
]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def bazel(*arguments: str) -> str:
    return output_of("tools/bazel", *arguments, "--noshow_progress", "--ui_event_filters=-info")


def passes(linter: str, options: list[str], files: list[str]) -> bool:
    if not files:
        return True
    print(f"{linter}: {len(files)} files", flush=True)
    return subprocess.run([str(LINTERS / linter), *options, *files], check=False).returncode == 0


def compile_commands(files: list[str]) -> dict[str, list[str]]:
    """Returns clang's arguments for each C++ file that Bazel compiles in the packages of files."""
    packages = {Path(file).parent for file in files if (Path(file).parent / "BUILD").exists()}
    if not packages:
        return {}
    targets = " + ".join(f"//{package}:all" for package in sorted(packages))
    generated = bazel("query", f"kind(genrule, deps({targets})) intersect //...").split()
    if generated:
        bazel("build", "--skip_incompatible_explicit_targets", "--show_result=0", *generated)
    # The execution root's links to other repositories change with each build; these do not.
    external = bazel("info", "output_base").strip() + "/external/"
    graph = json.loads(bazel("aquery", f"mnemonic(CppCompile, {targets})", "--output=jsonproto"))
    commands = {}
    for action in graph.get("actions", []):
        compiler, *arguments = action["arguments"]
        environment = Path(compiler).parent.parent
        source = arguments[arguments.index("-c") + 1]
        # A kernel file is linted as the emulator compiles it: through a generated wrapper.
        file = re.sub(r"^bazel-out/[^/]+/bin/(.*\.cu)\.emulated\.cc$", r"\1", source)
        flags = arguments[: arguments.index("-c")]
        del flags[flags.index("-MD") : flags.index("-MD") + 3]
        commands[file] = [
            source,
            "--",
            *(re.sub("^external/", external, flag) for flag in flags if flag not in GCC_ONLY_FLAGS),
            f"--gcc-toolchain={environment}",
            f"--sysroot={environment}/x86_64-conda-linux-gnu/sysroot",
        ]
    return commands


def with_project_headers(file: str) -> list[str]:
    found, pending = {file}, [file]
    while pending:
        for name in INCLUDE.findall(Path(pending.pop()).read_text()):
            header = name.removesuffix(".h") if name.endswith(".capnp.h") else name
            if header not in found and Path(header).is_file():
                found.add(header)
                pending.append(header)
    return sorted(found)


def pass_marker(file: str, command: list[str]) -> Path:
    """Names the file whose existence says that exactly this input has passed clang-tidy."""
    # Without the folders of the checkout and the cache, so that the same code is clean anywhere.
    # The environments' names stay: they stand for the versions of the compiler and the linter.
    flags = " ".join([sys.prefix, *command]).replace(str(Path(sys.prefix).parent), "")
    digest = hashlib.sha256(re.sub(r"/output-\w+/", "/", flags).encode())
    for name in [".clang-tidy", *with_project_headers(file)]:
        digest.update(Path(name).read_bytes())
    return PASSED / digest.hexdigest()[:20]


def shared_flags(command: list[str]) -> tuple[str, ...]:
    """The flags that a file must have in common with a precompiled header to use it."""
    flags = re.sub(r"(-frandom-seed=|-iquote\0)[^\0]*\0", "", "\0".join(command[2:]))
    return tuple(flags.split("\0"))


def use_precompiled_headers(commands: list[list[str]], folder: str) -> None:
    """Extends the commands that have common flags. Parsing libraries is half of a file's time."""
    flags_of = [shared_flags(command) for command in commands]
    for number, (flags, uses) in enumerate(Counter(flags_of).items()):
        has_libraries = any(flag.endswith("/conda/include") for flag in flags)
        if uses < 8 or not has_libraries:
            continue
        compiled = f"{folder}/{number}.pch"
        options = ["-w", "-fpch-instantiate-templates", "-x", "c++-header", "-o", compiled]
        output_of(str(LINTERS / "clang++-22"), *flags, *options, COMMON_HEADERS)
        for command, own in zip(commands, flags_of, strict=True):
            if own == flags:
                command += ["-include-pch", compiled]


def clang_tidy(file: str, command: list[str], marker: Path) -> bool:
    result = subprocess.run(
        [str(LINTERS / "clang-tidy"), "--quiet", "--config-file=.clang-tidy", *command],
        check=False,
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        print(f"clang-tidy: {file}\n{result.stdout}{result.stderr}", flush=True)
        return False
    marker.touch()
    return True


def passes_clang_tidy(files: list[str], lint_all: bool, record: bool) -> bool:
    sources = [file for file in files if file.endswith((".cc", ".cu"))]
    commands = compile_commands(sources)
    PASSED.mkdir(exist_ok=True)
    recorded = set(RECORD.read_text().split())
    markers = []
    jobs = []
    for file in sources:
        if file not in commands:
            print(f"clang-tidy: SKIPPED {file}: no target compiles it on this machine")
            continue
        markers.append(marker := pass_marker(file, commands[file]))
        if lint_all or not (marker.exists() or marker.name in recorded):
            jobs.append((file, commands[file], marker))
    print(f"clang-tidy: {len(jobs)} of {len(sources)} files to check", flush=True)
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores) as pool:
        use_precompiled_headers([command for _, command, _ in jobs], folder)
        results = list(pool.map(lambda job: clang_tidy(*job), jobs))
    if record and all(results):
        RECORD.write_text("".join(f"{marker.name}\n" for marker in markers))
    return all(results)


def is_shell_script(file: str) -> bool:
    with Path(file).open("rb") as stream:
        return stream.readline() == b"#!/bin/bash\n"


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/lint", description=__doc__)
    parser.add_argument("paths", nargs="*", help="files or folders; default: the whole checkout")
    parser.add_argument("--all", action="store_true", help="ignore earlier clang-tidy passes")
    parser.add_argument("--fix", action="store_true", help="reformat files in place")
    parser.add_argument("--quick", action="store_true", help="skip clang-tidy")
    parser.add_argument("--record", action="store_true", help="if clean, say so for other machines")
    options = parser.parse_args()
    if options.record and (options.paths or options.quick):
        parser.error("--record needs a lint of the whole checkout")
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
        passes("shellcheck", [], [file for file in files if is_shell_script(file)]),
        options.quick or passes_clang_tidy(files, options.all, options.record),
    ]
    if options.quick:
        print("clang-tidy: SKIPPED (--quick)")
    print("lint: clean" if all(results) else "lint: FAILED")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
