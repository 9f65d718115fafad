# A tag such as v0.2.0 publishes binaries, the image and the chart, under this repository's owner.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  binary:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Build, and check that the tag is the binary's version
        run: |
          binary=$(deploy/build-static)
          test "$("$binary" --version)" = "lull ${GITHUB_REF_NAME#v}"
          # The image holds nothing else, and docs/chart.md gives this size.
          test "$(uname -m)" != x86_64 || test "$(stat --format=%s "$binary")" -lt 15000000
      - uses: actions/upload-artifact@v4
        with:
          name: lull-${{ matrix.runner }}
          path: dist/

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --target x86_64-apple-darwin && rustup default 1.95
      - name: Build, and check that the tag is the binary's version
        run: |
          mkdir dist
          for pair in arm64:aarch64 amd64:x86_64; do
            cargo build --release --locked --package lull --target "${pair#*:}-apple-darwin"
            cp "target/${pair#*:}-apple-darwin/release/lull" "dist/lull-darwin-${pair%:*}"
          done
          test "$(dist/lull-darwin-arm64 --version)" = "lull ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: lull-macos
          path: dist/

  publish:
    needs: [ci, binary, macos]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: lull-*
          path: dist
          merge-multiple: true
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - name: Log in
        run: |
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >> "$GITHUB_ENV"
          echo "VERSION=${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
      - name: Publish the image
        run: |
          # Artifacts lose their file modes.
          chmod +x dist/lull-*
          docker buildx build --platform linux/amd64,linux/arm64 --build-arg BINARY=prebuilt \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "$REGISTRY/lull:$VERSION" --push .
      - name: Publish the chart, with that image as its default
        run: |
          sed -i "s|lull.dev/image: .*|lull.dev/image: $REGISTRY/lull|" deploy/chart/Chart.yaml
          helm package deploy/chart --version "$VERSION" --app-version "$VERSION" --destination dist
          helm push "dist/lull-$VERSION.tgz" "oci://$REGISTRY/charts"
      - name: Publish the release
        run: |
          for pair in amd64:linux-amd64 arm64:linux-arm64 darwin-amd64:darwin-amd64 darwin-arm64:darwin-arm64; do
            cp "dist/lull-${pair%:*}" kubectl-lull
            tar --create --gzip --file "dist/kubectl-lull-${pair#*:}.tar.gz" kubectl-lull LICENSE
          done
          (cd dist && sha256sum lull-* kubectl-lull-* > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
