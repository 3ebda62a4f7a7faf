# Dependencies run one way: ps -> common, worker -> models -> common, tools and tests on top.
# Each package is visible to the layer named here and the ones above it.

package_group(
    name = "tools_and_up",
    packages = [
        "//tests/...",
        "//tools/...",
    ],
)

package_group(
    name = "ps_and_up",
    includes = [":tools_and_up"],
    packages = ["//ps/..."],
)

package_group(
    name = "worker_and_up",
    includes = [":tools_and_up"],
    packages = ["//worker/..."],
)

package_group(
    name = "models_and_up",
    includes = [":worker_and_up"],
    packages = ["//models/..."],
)

exports_files([
    "docs/performance.md",
    "docs/performance.svg",
])
