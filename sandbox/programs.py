"""Puts Pulumi's plugins, and the stand-in programs, into a sandbox's folder."""

import shlex
import sys
from pathlib import Path

from metalfleet.catalog import tools
from metalfleet.catalog.cache import whole_or_nothing
from metalfleet.catalog.programs import COMMAND_PROVIDER, KUBERNETES_PROVIDER


def install(sandbox: Path) -> None:
    plugins = sandbox / "pulumi" / "plugins"
    for plugin in (KUBERNETES_PROVIDER, COMMAND_PROVIDER):
        real = tools.location(plugin)
        target = plugins / real.relative_to(tools.plugin_folder())
        if plugin is COMMAND_PROVIDER and not real.exists():
            _script(target, "metalfleet.sandbox.command_plugin")
            continue
        with whole_or_nothing(target) as link:
            link.symlink_to(real)
    # Even where the real one is installed: its cluster would be outside the sandbox, with no simulator.
    _script(sandbox / "bin" / "kind", "metalfleet.sandbox.kind", str(sandbox))


def _script(target: Path, module: str, *arguments: str) -> None:
    with whole_or_nothing(target) as script:
        script.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-m", module, *arguments])} "$@"\n')
        script.chmod(0o755)
