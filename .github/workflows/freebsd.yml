# Runs the tests on FreeBSD itself, in a virtual machine on a hosted runner.
name: FreeBSD

on: [push, pull_request, workflow_dispatch]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        release: ["13.5", "14.3", "15.0"]
    steps:
      - uses: actions/checkout@v4
      - uses: vmactions/freebsd-vm@v1
        with:
          release: ${{ matrix.release }}
          usesh: true
          copyback: false
          prepare: pkg install -y bash
          run: CI=true XPROF_GUEST=1 scripts/test
