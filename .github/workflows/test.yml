name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  CARGO_TARGET_DIR: ${{ github.workspace }}/target

jobs:
  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup update stable
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v3
      # `.ci/run` would need root to install these.
      - run: |
          sudo apt-get update
          sudo apt-get install --yes gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
      # The image's default Java is too new for Spark.
      - run: JAVA_HOME="$JAVA_HOME_21_X64" bash .ci/run

  platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.10", "3.13"]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: rustup update stable
      - uses: Swatinem/rust-cache@v2
      - if: runner.os == 'macOS'
        run: brew install libomp # for LightGBM
      - run: cargo test --locked --no-default-features
      - run: python -m pip install "pip>=25.1"
      - run: python -m pip install --editable . --group test
      - run: python -m pytest -k "not spark"
