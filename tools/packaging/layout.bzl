"""Rules that lay out a build as an installation."""

def _copy_under_impl(ctx):
    copies = []
    for source in ctx.files.srcs:
        copy = ctx.actions.declare_file(ctx.attr.folder + "/" + source.short_path)
        ctx.actions.run_shell(
            inputs = [source],
            outputs = [copy],
            arguments = [source.path, copy.path],
            command = 'cp "$1" "$2"',
        )
        copies.append(copy)
    return [DefaultInfo(files = depset(copies))]

copy_under = rule(
    doc = "Copies files to `folder`, where they keep their paths from the workspace's root.",
    implementation = _copy_under_impl,
    attrs = {
        "folder": attr.string(mandatory = True),
        "srcs": attr.label_list(allow_files = True),
    },
)

def _python_package_impl(ctx):
    package = ctx.actions.declare_directory(ctx.label.name + "/shoal")
    ctx.actions.run_shell(
        inputs = ctx.files.srcs + ctx.files._scripts + [ctx.file.library, ctx.file._python],
        outputs = [package],
        arguments = [
            ctx.file._python.path,
            ctx.files._scripts[0].path,
            ctx.file.library.path,
            package.path,
            ctx.attr.root,
        ] + [source.path.removeprefix(ctx.attr.root + "/") for source in ctx.files.srcs],
        command = """
            package=$PWD/$4
            (cd "$5" && cp --parents "${@:6}" "$package") &&
                "$(readlink -f "$1")" -B "$2" "$3" "$4/_libraries"
        """,
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([package]))]

python_package = rule(
    doc = "The folder `shoal`, which any Python can import: `srcs`, `library` and all it needs.",
    implementation = _python_package_impl,
    attrs = {
        "library": attr.label(allow_single_file = True, mandatory = True),
        "root": attr.string(default = "worker/python/shoal", doc = "Where the paths of srcs start."),
        "srcs": attr.label_list(allow_files = True),
        "_python": attr.label(allow_single_file = True, default = "@conda//:bin/python"),
        "_scripts": attr.label_list(allow_files = True, default = [":isolate.py", ":relocate.py"]),
    },
)
