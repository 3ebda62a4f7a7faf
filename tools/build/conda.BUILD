"""The libraries of environment.yml. repositories.bzl fills in the placeholders."""

package(default_visibility = ["//visibility:public"])

exports_files(glob(["bin/*"]))

filegroup(
    name = "capnp_schemas",
    srcs = glob(["include/capnp/*.capnp"]),
)

# name: (header globs, link flags)
LIBRARIES = {
    "absl": ("absl/**", "%{absl}"),
    "archive": ("archive.h archive_entry.h", "-larchive"),
    "arrow": ("arrow/** parquet/**", "-lparquet -larrow"),
    "capnp": ("capnp/**/*.h kj/**", "-lcapnp -lkj"),
    "cli11": ("CLI/**", ""),
    "crypto": ("openssl/**", "-lcrypto"),
    "curl": ("curl/**", "-lcurl"),
    "dnnl": ("dnnl* oneapi/**", "-ldnnl"),
    "exif": ("libexif/**", "-lexif"),
    "gtest_main": ("gtest/** gmock/**", "-lgtest_main -lgmock -lgtest"),
    "hwy": ("hwy/**", "-lhwy"),
    "icu": ("unicode/**", "-licuuc -licudata"),
    "jpeg": ("jconfig.h jerror.h jmorecfg.h jpeglib.h", "-ljpeg"),
    "json": ("nlohmann/**", ""),
    "png": ("png.h pngconf.h pnglibconf.h", "-lpng16"),
    "prometheus": ("prometheus/**", "-lprometheus-cpp-pull -lprometheus-cpp-core"),
    "utf8proc": ("utf8proc.h", "-lutf8proc"),
    "xxhash": ("xxh*.h", "-lxxhash"),
    "yaml": ("yaml-cpp/**", "-lyaml-cpp"),
    "zlib": ("zlib.h zconf.h", "-lz"),
    "zmq": ("zmq*", "-lzmq"),
}

SHIMS = {"absl": ["@//tools/build:absl_compat.cc"]}

[cc_library(
    name = name,
    srcs = SHIMS.get(name, []),
    hdrs = glob(["include/" + header for header in headers.split(" ")]),
    includes = ["include"],
    linkopts = [
        "-L%{prefix}/lib",
        "-Wl,-rpath,%{prefix}/lib",
        "-Wl,--as-needed",
        "-pthread",
    ] + [flag for flag in flags.split(" ") if flag],
    deps = ["absl"] if name == "gtest_main" else [],
    alwayslink = True,
) for name, (headers, flags) in LIBRARIES.items()]
