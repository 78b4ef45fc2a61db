"""A user's own Pulumi project."""

import importlib
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import yaml

from metalfleet.base.errors import Failure
from metalfleet.base.model import nearest
from metalfleet.components.common.fields import Ciphertext, leaves
from metalfleet.stacks import in_clear, promotion_file, stack_file
from metalfleet.stacks.project_file import Project

_PACKAGES = "automation base catalog cli components examples kube review sandbox stacks"
_SHIPPED = (".py", ".typed", ".yaml", ".yml", ".tpl", ".csv", ".json", ".kubeconfig", ".txt")
_PROGRAM = '''"""The Pulumi program. Each stack's file says what its environment holds."""

from metalfleet.stacks.program import main

main()
'''
_REQUIREMENTS = """# metalfleet is not on PyPI. To upgrade, take this file and the wheel from a newer `metalfleet init`.
./{wheel}
# The versions that this metalfleet was tested with.
{pins}"""
_ORDER = "# The order in which `metalfleet promote` applies the stacks. Add each new one, or a pattern.\n"
_IGNORED = "*.kubeconfig\n.sandbox/\n.venv/\n__pycache__/\n"
_writing = threading.Lock()


def _folder(package: str) -> Path:
    return Path(next(iter(importlib.import_module(f"metalfleet.{package}").__path__)))


def examples() -> dict[str, Path]:
    """The example stack files, by name."""
    return {file.stem: file for file in sorted(_folder("examples").glob("*.yaml"))}


def _project_file(**more: object) -> str:
    # The name is part of every resource's identity, so it does not follow the folder's.
    guard = {"pulumi:disable-default-providers": {"value": ["kubernetes"]}}
    return yaml.safe_dump(
        {"name": "metalfleet", "runtime": "python", **more, "config": guard}, sort_keys=False
    )


def ensure_project(folder: Path) -> None:
    """Make a folder a project that runs under the caller's own Python, unless it is one."""
    with _writing:
        if Project.at(folder).file:
            return
        folder.mkdir(parents=True, exist_ok=True)
        # The folder may have a `__main__.py` of the caller's.
        (folder / "metalfleet_program.py").write_text(_PROGRAM)
        (folder / "Pulumi.yaml").write_text(_project_file(main="metalfleet_program.py"))


def init(folder: Path, example: str, stack: str) -> list[str]:
    """Start a project from an example. Returns the commands that set its secrets."""
    if (source := examples().get(example.removesuffix(".yaml"))) is None:
        raise Failure(f"there is no example {example}; {nearest(example, examples())}")
    if not re.fullmatch(r"\w[\w.-]*", stack, re.ASCII):
        raise Failure(f"{stack!r} is not a stack's name; use letters, digits, '-', '_' and '.'")
    config = stack_file.read(source)["config"]
    wheel = f"vendor/metalfleet-{metadata.version('metalfleet')}-py3-none-any.whl"
    texts = {
        "Pulumi.yaml": _project_file(runtime={"name": "python", "options": {"virtualenv": ".venv"}}),
        "__main__.py": _PROGRAM,
        promotion_file.FILE: _ORDER + yaml.safe_dump({"stages": [stack]}),
        "requirements.txt": _REQUIREMENTS.format(wheel=wheel, pins=source.with_name("pins.txt").read_text()),
    }
    copies = {
        f"Pulumi.{stack}.yaml": source,
        ".github/workflows/metalfleet.yml": source.with_name("github-workflow.yml"),
        **{str(file.relative_to(source.parent)): file for file in _referred_to(config, source.parent)},
    }
    if taken := [name for name in (*texts, *copies, wheel) if (folder / name).exists()]:
        raise Failure(f"{folder} has {', '.join(taken)} already; choose another folder")
    try:
        for name in (*texts, *copies, wheel):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_text(text)
        for name, file in copies.items():
            shutil.copyfile(file, folder / name)
        with (folder / ".gitignore").open("a") as ignored:
            ignored.write(f"\n{_IGNORED}" if ignored.tell() else _IGNORED)
        _repack(folder / "vendor")
    except OSError as error:
        raise Failure(f"cannot write {error.filename}: {error.strerror}") from None
    return [in_clear.command_to_set(path) for path, value in leaves(config) if isinstance(value, Ciphertext)]


def _referred_to(config: object, base: Path) -> Iterator[Path]:
    shipped = {file.relative_to(base): file for file in base.rglob("*") if file.is_file()}
    for _, value in leaves(config):
        if isinstance(value, str) and Path(value).parts:
            yield from (file for name, file in shipped.items() if name.is_relative_to(value))


def _repack(folder: Path) -> None:
    """The installed metalfleet as a wheel again. Naming it for an index would install a stranger's package."""
    distribution = metadata.distribution("metalfleet")
    with tempfile.TemporaryDirectory() as tree:
        for package in _PACKAGES.split():
            shutil.copytree(_folder(package), Path(tree, "metalfleet", package), ignore=_not_shipped)
        info = Path(tree, f"metalfleet-{distribution.version}.dist-info")
        (info / "licenses").mkdir(parents=True)
        for name in ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE"):
            (info / name).write_bytes((distribution.read_text(name) or "").encode())
        command = [sys.executable, "-P", "-m", "wheel", "pack", tree, f"--dest-dir={folder}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _not_shipped(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(folder, name).is_file() and not name.endswith(_SHIPPED)]
