# Builds a program in every edition of every toolkit, each from its true origin.
name: editions
on:
  schedule:
    - cron: 17 3 * * 1
  workflow_dispatch:
permissions:
  contents: read
jobs:
  list:
    runs-on: ubuntu-22.04 # Its glibc is no newer than the container's below.
    outputs:
      specs: ${{ steps.list.outputs.specs }}
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --release --locked
      - id: list
        run: echo "specs=$(GPUSTORE=target/release/gpustore .ci/editions --list)" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: gpustore
          path: target/release/gpustore

  build:
    needs: list
    runs-on: ubuntu-24.04
    # Debian's apt sources tell gpustore where the `debian` origin is.
    container:
      image: debian:12
      options: --privileged
    strategy:
      fail-fast: false
      matrix:
        spec: ${{ fromJSON(needs.list.outputs.specs) }}
    steps:
      - run: apt-get update && apt-get install -y ca-certificates python3
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: gpustore
      - env:
          SPEC: ${{ matrix.spec }}
        run: chmod +x gpustore && GPUSTORE=$PWD/gpustore .ci/editions "$SPEC"

  action:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with:
          working-directory: examples/cuda-or-rocm
          profile: cuda
      - run: nvcc --version
