"""Lost states, and estates that somebody else made."""

import re
import subprocess

from metalfleet.kube.objects import CRD, DEPLOYMENT, STATEFUL_SET, VOLUME_CLAIM, Kind, Ref


def metalfleet(project, *arguments, status=0):
    """All that the command printed."""
    result = subprocess.run(
        ["metalfleet", *arguments],
        cwd=project.folder,
        env=project.sandbox.environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def lose_state(project):
    project.run("stack", "rm", "--force", "--yes", "--preserve-config")


def reclaim(project, *arguments):
    """What it showed before it asked."""
    shown = metalfleet(project, "reclaim", project.stack, *arguments, status=4)
    asked = re.search(r"--reviewed \w+", shown)
    assert asked, shown
    metalfleet(project, "reclaim", project.stack, *arguments, *asked[0].split())
    return shown


def custom_kinds(api):
    return [
        Kind(f"{spec['group']}/{version['name']}", spec["names"]["kind"])
        for spec in (crd["spec"] for crd in api.list(CRD))
        for version in spec["versions"]
        if version["storage"]
    ]


def workloads(api):
    """A rebuilt object has another UID, and an edited one another `spec`."""
    kinds = (*custom_kinds(api), DEPLOYMENT, STATEFUL_SET, VOLUME_CLAIM)
    return {
        Ref.of(obj): (obj["metadata"]["uid"], obj.get("spec")) for kind in kinds for obj in api.list(kind)
    }
