"""The project's checks. `nox` runs those that must pass; `nox --list` shows the others."""

import os
from pathlib import Path

import nox

nox.options.default_venv_backend = "venv"
nox.options.sessions = ["lint", "layers", "checks"]
PROJECT = nox.project.load_toml("pyproject.toml")
TORCH = "torch==2.13.0"


def group(*names: str) -> list[str]:
    return list(nox.project.dependency_groups(PROJECT, *names))


def pytest(session: nox.Session, *extra: str) -> None:
    """The `pytest` script leaves this folder off the path, so the installed package is tested."""
    # Each worker gets one thread: torch's threads wait for each other by spinning.
    workers = str(min(4, os.cpu_count() or 1))
    options = [*extra, "-n", workers, "--dist", "loadfile"]
    session.run("pytest", *options, *session.posargs, env={"OMP_NUM_THREADS": "1"})


@nox.session
def lint(session: nox.Session) -> None:
    """Style and likely mistakes, in all code."""
    session.install(*group("lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session
def layers(session: nox.Session) -> None:
    """Imports run one way, and only `models` imports a back end."""
    session.install(*group("layers"))
    session.install("--no-deps", "--editable", ".")
    session.run("lint-imports", "--no-cache")


@nox.session
def checks(session: nox.Session) -> None:
    """`types`, then `tests` with branch coverage, in one environment: torch is slow to install."""
    session.install(TORCH, ".[all]", *group("types", "tests"))
    session.run("mypy")
    pytest(session, "--cov")


@nox.session
def types(session: nox.Session) -> None:
    """Strict mypy on the source."""
    session.install(TORCH, "--editable", ".[all]", *group("types"))
    session.run("mypy")


@nox.session
def tests(session: nox.Session) -> None:
    """The test suite. Arguments after `--` go to pytest."""
    session.install(TORCH, ".[all]", *group("tests"))
    pytest(session)


@nox.session
def oldest(session: nox.Session) -> None:
    """The test suite on the oldest torch and transformers that pyproject.toml admits."""
    # The `transformers` command of 5.17 imports requests without declaring it.
    session.install("torch==2.11.*", "transformers==5.17.*", "requests", ".[all]", *group("tests"))
    pytest(session)


@nox.session
def bench(session: nox.Session) -> None:
    """The benchmarks that need only pdflow's own libraries and lm-eval."""
    session.install(TORCH, ".[all]", *group("bench"))
    session.run("python", "benchmarks/speed.py", "loop", "peak", "long")
    for name in "host", "stalls", "scale", "cluster":
        session.run("python", f"benchmarks/{name}.py")


@nox.session
def engine(session: nox.Session) -> None:
    """pdflow beside OpenVINO GenAI, which gets an environment of its own."""
    session.install(TORCH, ".")
    home = str(Path(session.create_tmp()).resolve())
    session.run("python", "-m", "venv", home)
    pip = f"{home}/bin/pip"
    session.run(pip, "install", "-q", TORCH, "openvino-genai", "optimum-intel", external=True)
    # The first reports on its use. The second is built for another torch, and is not needed.
    session.run(pip, "uninstall", "-qy", "openvino-telemetry", "torchvision", external=True)
    session.run("python", "benchmarks/engine.py", f"{home}/bin", *session.posargs)
