# Publishes, for each processor, a wheel and a binary that need only glibc 2.17.
name: release
on:
  push:
    tags: [v*]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          manylinux: "2014"
          args: --release --locked --out dist
      - run: |
          mkdir gpustore assets
          cp dist/*.whl assets
          unzip -j dist/*.whl '*/scripts/gpustore' -d gpustore
          gpustore/gpustore man gpustore/man1
          cp LICENSE-* gpustore
          tar -czf "assets/gpustore-linux-$(uname -m).tar.gz" gpustore
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: assets

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: sha256sum -- *.whl *.tar.gz > SHA256SUMS && gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" ./*
