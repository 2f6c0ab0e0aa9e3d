name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    env:
      NOLA_OFFLINE: "1" # tests replay the ledger, so they need no key
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install ".[test]"
      - run: nola check --format github
      - run: nola fmt --check
      - run: python -m pytest
