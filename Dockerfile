# The image is one static binary. TLS roots and time zones are compiled into it.
#
#   docker build --tag lull:0.1.0 .
#   docker buildx build --platform linux/amd64,linux/arm64 --tag REGISTRY/lull:0.1.0 --push .
#
# With `--build-arg BINARY=prebuilt` it takes dist/lull-amd64 or dist/lull-arm64 instead of
# compiling, and pulls nothing. deploy/build-static makes those files.
ARG BINARY=compiled

FROM --platform=$BUILDPLATFORM docker.io/library/rust:1.95-bookworm AS compiled
ARG TARGETARCH
# Cross-compiling is far quicker than compiling under emulation.
RUN if [ "$TARGETARCH" != "$(dpkg --print-architecture)" ]; then \
      apt-get update && \
      apt-get install --yes --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi
WORKDIR /src
COPY . .
RUN deploy/build-static "$TARGETARCH" && cp "dist/lull-$TARGETARCH" /lull

FROM scratch AS prebuilt
ARG TARGETARCH
COPY dist/lull-$TARGETARCH /lull

FROM ${BINARY} AS binary

FROM scratch
LABEL org.opencontainers.image.title="lull" \
      org.opencontainers.image.description="Restarts Kubernetes workloads when their config changes" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=binary /lull /lull
USER 65534:65534
EXPOSE 9090
ENTRYPOINT ["/lull"]
