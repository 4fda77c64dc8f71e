# Runs the linters and the tests, with their guests, in Debian 12 on a hosted runner.
name: Linux

on: [push, pull_request, workflow_dispatch]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    # The tests load eBPF programs, and make namespaces and cgroups of their own.
    container:
      image: rust:bookworm
      options: --privileged --init
    env:
      XPROF_CACHE: /xprof-cache
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            /xprof-cache
            /usr/local/cargo/registry
          key: downloads-${{ hashFiles('Cargo.lock', 'scripts/*') }}
          restore-keys: downloads-
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
