# Builds the Python packages of a release, tests them, and keeps them as artifacts of the run.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist
          manylinux: "2_28"
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Test the wheel
        run: |
          pip install dist/*.whl -r python/requirements.txt
          wavemend audit samples/saxpy.co
          pytest
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ runner.arch }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - name: Test the source distribution
        run: |
          pip install dist/*.tar.gz
          wavemend audit samples/saxpy.co
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist
