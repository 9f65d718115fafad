# The image is one static binary. TLS roots and time zones are compiled into it.
#
#   docker build --tag lull:0.1.0 .
#   docker buildx build --platform linux/amd64,linux/arm64 --tag REGISTRY/lull:0.1.0 --push .
#
# With `--build-arg BINARY=prebuilt` it takes dist/lull-amd64 or dist/lull-arm64 instead of
# compiling, and pulls nothing. deploy/build-static makes those files. That needs BuildKit or buildah.
#
# The first command also works with Docker's legacy builder, which sets neither BUILDPLATFORM nor
# TARGETARCH, and runs every stage whether or not the image uses it.
ARG BINARY=compiled

# A platform with no architecture means the builder's own.
FROM --platform=${BUILDPLATFORM:-linux} docker.io/library/rust:1.95-bookworm AS compiled
ARG TARGETARCH
# Cross-compiling is far quicker than compiling under emulation.
RUN if [ -n "$TARGETARCH" ] && [ "$TARGETARCH" != "$(dpkg --print-architecture)" ]; then \
      apt-get update && \
      apt-get install --yes --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi
WORKDIR /src
COPY . .
RUN arch="${TARGETARCH:-$(dpkg --print-architecture)}" && \
    deploy/build-static "$arch" && cp "dist/lull-$arch" "/lull-$TARGETARCH"

FROM scratch AS prebuilt
# The legacy builder runs this with no dist folder, and refuses a COPY that matches no file at all.
COPY Dockerfile dist/lull-* /

FROM ${BINARY} AS binary

FROM scratch
ARG TARGETARCH
LABEL org.opencontainers.image.title="lull" \
      org.opencontainers.image.description="Restarts Kubernetes workloads when their config changes" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=binary /lull-$TARGETARCH /lull
USER 65534:65534
EXPOSE 9090
ENTRYPOINT ["/lull"]
