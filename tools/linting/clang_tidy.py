"""Runs clang-tidy with Bazel's flags, on the files that have not passed it as they are now."""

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

LINTERS = Path(sys.prefix) / "bin"
PASSED = Path(sys.prefix) / "clang-tidy-passed"
INCLUDE = re.compile(r'^#(?:include|define HWY_TARGET_INCLUDE) "([^"]+)"', re.MULTILINE)
GCC_ONLY_FLAGS = {"-fno-canonical-system-headers", "-Wno-free-nonheap-object", "-Werror"}


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def bazel(*arguments: str) -> str:
    return output_of("tools/bazel", *arguments, "--noshow_progress", "--ui_event_filters=-info")


def compile_commands(files: list[str]) -> dict[str, list[str]]:
    """Returns clang's arguments for each C++ file that Bazel compiles in the packages of files."""
    packages = {Path(file).parent for file in files if (Path(file).parent / "BUILD").exists()}
    if not packages:
        return {}
    targets = " + ".join(f"//{package}:all" for package in sorted(packages))
    generated = bazel("query", f"kind(genrule, deps(kind(cc_, {targets}))) intersect //...").split()
    generated += ["//tools/build:source_headers", "//tools/build:test_headers"]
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
            "-Wthread-safety",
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
    # Bazel's folder is left out of the flags, so that a pass counts in every checkout.
    digest = hashlib.sha256(re.sub(r"/output-\w+/", "/", " ".join(command)).encode())
    for name in [".clang-tidy", *with_project_headers(file)]:
        digest.update(Path(name).read_bytes())
    return PASSED / digest.hexdigest()[:20]


def shared_flags(command: list[str]) -> tuple[str, ...]:
    """The flags that a file must have in common with a precompiled header to use it."""
    flags = re.sub(r"(-frandom-seed=|-iquote\0)[^\0]*\0", "", "\0".join(command[2:]))
    return tuple(flags.split("\0"))


def use_precompiled_headers(commands: list[list[str]], folder: str) -> None:
    """Replaces g++'s precompiled header by clang's own, in the commands that share their flags."""
    headers = []
    for command in commands:
        at = command.index("-include") if "-include" in command else len(command)
        headers.append(command[at + 1 : at + 2])
        del command[at : at + 2]
    kinds = [
        (*shared_flags(command), *header) if header else ()
        for command, header in zip(commands, headers, strict=True)
    ]
    for number, (kind, uses) in enumerate(Counter(kinds).items()):
        if uses < 8 or not kind:
            continue
        compiled = f"{folder}/{number}.pch"
        options = ["-w", "-fpch-instantiate-templates", "-x", "c++-header", "-o", compiled]
        output_of(str(LINTERS / "clang++-22"), *options, *kind)
        for command, own in zip(commands, kinds, strict=True):
            if own == kind:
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


def passes_clang_tidy(files: list[str], lint_all: bool) -> bool:
    sources = [file for file in files if file.endswith((".cc", ".cu"))]
    commands = compile_commands(sources)
    PASSED.mkdir(exist_ok=True)
    jobs = []
    for file in sources:
        if file not in commands:
            print(f"clang-tidy: SKIPPED {file}: no target compiles it on this machine")
            continue
        marker = pass_marker(file, commands[file])
        if lint_all or not marker.exists():
            jobs.append((file, commands[file], marker))
    print(f"clang-tidy: {len(jobs)} of {len(sources)} files to check", flush=True)
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores) as pool:
        use_precompiled_headers([command for _, command, _ in jobs], folder)
        results = list(pool.map(lambda job: clang_tidy(*job), jobs))
    return all(results)
