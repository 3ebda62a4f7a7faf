"""Exposes the conda environment and the local CUDA toolkit to Bazel. Downloads nothing."""

def _conda_impl(ctx):
    prefix = ctx.getenv("SHOAL_ENV")
    if not prefix:
        fail("Run Bazel through tools/bazel.")
    for name in ["include", "bin/capnp", "bin/capnpc-c++", "bin/python"]:
        ctx.symlink(prefix + "/" + name, name)
    absl = [
        "-l" + file.basename[3:-3]
        for file in ctx.path(prefix + "/lib").readdir()
        if file.basename.startswith("libabsl_") and file.basename.endswith(".so")
    ]
    ctx.template("BUILD", Label("//tools/build:conda.BUILD"), {
        "%{absl}": " ".join(sorted(absl)),
        "%{prefix}": prefix,
    })

_conda_repository = repository_rule(implementation = _conda_impl)

def _link_conda_cuda_headers(ctx, home):
    """Joins conda-forge's two folders of headers: CUDA's, and the one with cuDNN's and NCCL's."""
    headers = {}
    for folder, prefixes in [("targets/x86_64-linux/include", ("",)), ("include", ("cudnn", "nccl"))]:
        path = ctx.path(home + "/" + folder)
        for entry in path.readdir() if path.exists else []:
            # The environment's other headers would compete with those of environment.yml.
            if entry.basename.startswith(prefixes):
                headers[entry.basename] = entry
    for name, entry in headers.items():
        ctx.symlink(entry, "include/" + name)

def _cuda_impl(ctx):
    home = ctx.getenv("CUDA_HOME") or "/usr/local/cuda"

    # An older toolkit, or one laid out otherwise, counts as none.
    has_nvcc = ctx.path(home + "/bin/nvcc").exists
    libraries = home + "/lib64"
    if has_nvcc and ctx.path(libraries + "/libcudart.so.13").exists:
        ctx.symlink(home + "/include", "include")
    elif has_nvcc and ctx.path(home + "/conda-meta").exists and ctx.path(home + "/lib/libcudart.so.13").exists:
        libraries = home + "/lib"
        _link_conda_cuda_headers(ctx, home)
    ctx.template("BUILD", Label("//tools/build:cuda.BUILD"), {"%{libraries}": libraries})

    # A toolkit often comes without cuDNN or NCCL.
    required = ["cublasLt.h", "cuda_runtime_api.h", "cudnn.h", "nccl.h"]
    is_complete = all([ctx.path("include/" + header).exists for header in required])
    ctx.file("config.bzl", "CUDA_HOME = %r\nHAS_CUDA = %r\n" % (home, is_complete))

_cuda_repository = repository_rule(implementation = _cuda_impl, local = True)

def _stub_impl(ctx):
    for path, content in ctx.attr.files.items():
        ctx.file(path, content)

_stub_repository = repository_rule(
    implementation = _stub_impl,
    attrs = {"files": attr.string_dict()},
)

# Bazel's built-in BUILD files load these repositories, and would download them.
_STUBS = {
    "bazel_skylib": {
        "BUILD": "",
        "bzl_library.bzl": "def bzl_library(**kwargs):\n    pass\n",
    },
    # Only so that `bazel query` can follow test rules; `bazel coverage` is not set up.
    "remote_coverage_tools": {"BUILD": """
[filegroup(name = n, visibility = ["//visibility:public"]) for n in ["coverage_report_generator", "lcov_merger"]]
"""},
    "rules_cc": {
        "cc/BUILD": "",
        "cc/defs.bzl": """
cc_library = native.cc_library
cc_toolchain = native.cc_toolchain
cc_toolchain_suite = native.cc_toolchain_suite
""",
    },
    "rules_license": {
        "rules/BUILD": "",
        "rules/license.bzl": "def license(name, **kwargs):\n    native.filegroup(name = name)\n",
    },
    "rules_python": {
        "python/BUILD": "",
        "python/defs.bzl": """
def _unused(**kwargs):
    pass

py_binary = _unused
py_runtime_pair = _unused
py_test = _unused
""",
    },
}

# buildifier: disable=unnamed-macro
def shoal_repositories():
    """Defines @conda, @cuda, and stand-ins for what Bazel itself would fetch."""
    _conda_repository(name = "conda")
    _cuda_repository(name = "cuda")
    for name, files in _STUBS.items():
        _stub_repository(name = name, files = files)
