"""Parses the libraries' headers once, which saves about a third of each file's compile time."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

UNOPTIMISED = ["-O0", "-U_FORTIFY_SOURCE"]

def _precompiled_header_impl(ctx):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    libraries = ctx.attr.library[CcInfo].compilation_context

    # g++ looks for NAME.h.gch beside NAME.h, and reads NAME.h if a file's flags do not fit.
    header = ctx.actions.declare_file(ctx.label.name + ".h")
    compiled = ctx.actions.declare_file(ctx.label.name + ".h.gch")
    ctx.actions.write(header, "".join(["#include <%s>\n" % name for name in ctx.attr.headers]))
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = "c++-compile",
        variables = cc_common.create_compile_variables(
            cc_toolchain = toolchain,
            feature_configuration = features,
            user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts,
            system_include_directories = libraries.system_includes,
            use_pic = True,
        ),
    )
    ctx.actions.run(
        executable = toolchain.compiler_executable,
        arguments = flags + ["-x", "c++-header", header.path, "-o", compiled.path],
        inputs = depset([header], transitive = [libraries.headers]),
        outputs = [compiled],
        use_default_shell_env = True,
        mnemonic = "PrecompileHeader",
    )
    return [DefaultInfo(files = depset([header, compiled]))]

precompiled_header = rule(
    implementation = _precompiled_header_impl,
    attrs = {
        "copts": attr.string_list(),
        "headers": attr.string_list(mandatory = True),
        "library": attr.label(providers = [CcInfo], mandatory = True),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
