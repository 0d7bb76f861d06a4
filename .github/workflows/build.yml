# Builds the wheels and the image, and tries each. It publishes nothing: the wheels are the run's artifacts.
name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip wheel --no-deps --wheel-dir dist .
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Schedule the sample on another Python, without compiling
        env:
          VSCHED_CACHE_DIR: ${{ runner.temp }}/cache
        run: |
          python -m pip install dist/*.whl
          vsched schedule data/sample.json.gz
          test -z "$(find "$VSCHED_CACHE_DIR" -type f)"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl

  image:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: docker build --file deploy/Dockerfile --tag vsched .
      - name: Schedule the sample, without compiling
        shell: bash
        run: |
          docker run --rm --volume "$PWD/data:/data:ro" vsched schedule /data/sample.json.gz 2>&1 | tee log
          if grep --quiet "compiling the kernels" log; then exit 1; fi
