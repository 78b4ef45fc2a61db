"""How a Step finds the `metalfleet` command of the project's own environment.

Pulumi activates that environment for the program but not for plugins. The answer is saved in state, for a
`destroy` from any checkout, so it never holds the checkout's own path.
"""

import os
import re
import shutil
import sysconfig
from pathlib import Path

from metalfleet.base.errors import Failure
from metalfleet.base.project_file import ProjectFile
from metalfleet.kube.objects import dig
from metalfleet.kube.resources.engine import running_engine

_USUAL = ".venv/bin"


def interpreter() -> list[str]:
    """For the running program."""
    if running_engine() is None:
        return _on_path(_USUAL)
    return interpreter_for(Path.cwd(), Path(sysconfig.get_path("scripts")))


def interpreter_for(folder: Path, scripts: Path) -> list[str]:
    """For a program that runs in `folder`, as Steps do, in the environment whose commands are in `scripts`."""
    project = ProjectFile.around(folder)
    root, options = project.folder, dig(project.document, "runtime", "options", default={})
    toolchain, named = options.get("toolchain"), options.get("virtualenv")
    if scripts.is_relative_to(root) or toolchain == "uv":
        place = os.path.relpath(scripts, folder)
    elif toolchain == "poetry":
        return ["poetry", "run", "metalfleet", "step"]
    elif named:
        place = f"{named}/bin" if Path(named).is_absolute() else os.path.relpath(root / named / "bin", folder)
    else:
        place = _USUAL
    if not (shutil.which("metalfleet", path=folder / place) or shutil.which("metalfleet")):
        raise Failure(
            f"Pulumi's steps run the command `metalfleet`, which is neither in {place} nor on the path; name "
            "its environment in Pulumi.yaml as `runtime.options.virtualenv`, or activate that environment"
        )
    return _on_path(place)


def _on_path(place: str) -> list[str]:
    """`env -S` extends the path without a shell."""
    if not re.fullmatch(r"[-\w./]+", place):
        place = "'" + re.sub(r"['\\]", r"\\\g<0>", place) + "'"
    return ["env", "-S", f"PATH={place}:${{PATH}} metalfleet step"]
