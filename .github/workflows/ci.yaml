name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0  # a test upgrades from the latest release
      - run: make lint test test-long

  e2e:
    # The runner has a Docker engine, so the suite takes its kind provider.
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: helm/kind-action@v1
        with:
          version: v0.30.0
          install_only: true
      - name: Make room for the images on two nodes
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: make test-browser e2e
