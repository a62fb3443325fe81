name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: tests and linters, command: .ci/run }
          - { name: wheel, command: scripts/wheel && scripts/try-wheel }
    # The image has nvcc. CRIU and the bare root need the privileges.
    container:
      image: nvidia/cuda:13.0.0-devel-ubuntu24.04
      options: --privileged --init
    steps:
      - name: Install what the actions need
        run: apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Run the scripts
        run: |
          git config --global --add safe.directory "$PWD"
          ${{ matrix.command }}
      - if: matrix.name == 'wheel'
        uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: build/dist/*.whl
          if-no-files-found: error
