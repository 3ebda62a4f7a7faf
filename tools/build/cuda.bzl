"""Builds CUDA kernels twice: with nvcc for GPUs, and with the host compiler for the emulator."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load("@cuda//:config.bzl", "CUDA_HOME")

# Machine code also runs on later GPUs of the same major version. The driver compiles the PTX for
# those after 9.0.
_ARCHITECTURES = [
    "-gencode=arch=compute_75,code=sm_75",
    "-gencode=arch=compute_80,code=sm_80",
    "-gencode=arch=compute_90,code=[sm_90,compute_90]",
]

_NVCC_FLAGS = [
    "-std=c++20",
    "-O3",
    "-DNDEBUG",
    "-lineinfo",
    # Lets kernels call constexpr functions that the CPU shares, such as Philox.
    "--expt-relaxed-constexpr",
    "--Werror=all-warnings",
    "-Xcompiler=-fPIC,-Wall,-Wextra,-Werror",
]

_RUN_NVCC = """
notes=$1
shift
if ! "$@" --keep --keep-dir "$notes" 2>"$notes/ptxas.txt"; then
  cat "$notes/ptxas.txt" >&2
  exit 1
fi
find "$notes" -type f ! -name ptxas.txt ! -name '*.ptx' -delete
"""

def _cuda_object_impl(ctx):
    headers = cc_common.merge_compilation_contexts(
        compilation_contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps],
    )

    # One unit for all sources: nvcc parses the headers once for each architecture and once more,
    # which takes longer than compiling the kernels.
    unit = ctx.actions.declare_file(ctx.label.name + ".cu")
    ctx.actions.write(unit, "".join(['#include "%s"\n' % src.path for src in ctx.files.srcs]))
    output = ctx.actions.declare_file(ctx.label.name + ".pic.o")
    arguments = ctx.actions.args()
    arguments.add("-ccbin", find_cpp_toolchain(ctx).compiler_executable)
    arguments.add_all(_NVCC_FLAGS + _ARCHITECTURES)
    arguments.add_all(headers.quote_includes, format_each = "-I%s")
    arguments.add_all(headers.system_includes, before_each = "-isystem")
    arguments.add_all(["-Xptxas=-v", "-c", unit, "-o", output])

    # What the compiler made on its way, for tests of the very code that is shipped.
    notes = ctx.actions.declare_directory(ctx.label.name + ".notes")
    ctx.actions.run_shell(
        command = _RUN_NVCC,
        arguments = [notes.path, CUDA_HOME + "/bin/nvcc", arguments],
        inputs = depset([unit] + ctx.files.srcs, transitive = [headers.headers]),
        outputs = [output, notes],
        use_default_shell_env = True,
        mnemonic = "Nvcc",
        progress_message = "Compiling %{label} with nvcc",
    )
    return [DefaultInfo(files = depset([output])), OutputGroupInfo(notes = depset([notes]))]

_cuda_object = rule(
    implementation = _cuda_object_impl,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "srcs": attr.label_list(allow_files = [".cu"]),
    },
    toolchains = use_cpp_toolchain(),
)

def cuda_library(name, srcs, deps):
    """Compiles .cu files with nvcc and links NVIDIA's libraries.

    Args:
      name: The library's name. `name`_notes is a folder with the PTX and ptxas's report.
      srcs: The .cu files. They are compiled as one, so even their private names must differ.
      deps: The cc_library targets that hold their headers.
    """
    _cuda_object(name = name + "_object", srcs = srcs, deps = deps + ["@cuda//:headers"])
    native.filegroup(name = name + "_notes", srcs = [name + "_object"], output_group = "notes")
    native.cc_library(
        name = name,
        srcs = [name + "_object"],
        deps = deps + ["@cuda//:libs"],
        linkstatic = True,
        alwayslink = True,
    )

def emulated_cuda_library(name, srcs, deps):
    """Compiles .cu files with the host compiler and links the emulator.

    Args:
      name: The library's name.
      srcs: The .cu files.
      deps: The cc_library targets that hold their headers.
    """

    # cc_library compiles no .cu file, so each gets a wrapper. tools/lint knows their names.
    for source in srcs:
        native.genrule(
            name = "%s_%s_wrapper" % (name, source),
            testonly = True,
            outs = [source + ".emulated.cc"],
            cmd = "printf '#include \"%%s\"  // NOLINT\\n' %s %s/%s > $@" %
                  ("tests/cuda_emulator/device_code.h", native.package_name(), source),
        )
    native.cc_library(
        name = name,
        testonly = True,
        srcs = [source + ".emulated.cc" for source in srcs],
        textual_hdrs = srcs,
        # As nvcc does, lets kernels read memory in wider words than it was declared with.
        copts = ["-Wno-unknown-pragmas", "-fno-strict-aliasing"],
        deps = deps + ["//tests/cuda_emulator"],
        alwayslink = True,
    )
