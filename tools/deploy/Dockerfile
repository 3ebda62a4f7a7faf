# From the root of a checkout: docker build -f tools/deploy/Dockerfile -t shoal:0.3.0 .
FROM mambaorg/micromamba:2.3.2 AS build
USER root
ENV SHOAL_BUILD_CACHE=/opt/shoal-build
WORKDIR /source
COPY . .
# The programs load their libraries from the two environments, by path.
RUN CUDA_HOME=$(tools/environment cuda) && export CUDA_HOME \
 && tools/bazel build //tools:programs //tools:cuda_plugin \
 && mkdir -p /image/opt/shoal \
 && cp -rL bazel-bin/tools/bin bazel-bin/tools/lib bazel-bin/tools/share /image/opt/shoal \
 && cp -a --parents "$(tools/environment build)"/lib/*.so* "$CUDA_HOME"/lib/*.so* \
      "$CUDA_HOME"/targets/x86_64-linux/lib/*.so* /image

FROM debian:12-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/* && useradd --uid 1000 --create-home shoal
COPY --from=build /image /
ENV PATH=/opt/shoal/bin:$PATH \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
CMD ["shoal", "--help"]
