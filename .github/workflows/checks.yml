name: checks
on: [push, pull_request]
permissions:
  contents: read
jobs:
  nox:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python3 -m venv .venv-nox && .venv-nox/bin/pip install -q nox && .venv-nox/bin/nox
