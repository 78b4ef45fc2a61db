"""Lost states, and estates that somebody else made."""

import os
import pty
import re
import subprocess
from contextlib import contextmanager
from unittest import mock

from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.objects import (
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    NAMESPACE,
    SECRET,
    SERVICE_ACCOUNT,
    STATEFUL_SET,
    VOLUME_CLAIM,
    Kind,
    Ref,
)
from metalfleet.kube.resources import reclaiming
from metalfleet.kube.resources.provider import _lost_marks

RBAC = [
    Kind("rbac.authorization.k8s.io/v1", kind)
    for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
]


def metalfleet(project, *arguments, status=0, typed=None):
    """All that the command printed. It has a terminal only if something is `typed`."""
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal, "rb") as stdin:
        keys.write(f"{typed}\n".encode())
        result = subprocess.run(
            ["metalfleet", *arguments],
            cwd=project.folder,
            env=project.sandbox.environment(),
            stdin=subprocess.DEVNULL if typed is None else stdin,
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


@contextmanager
def state_lost(stack):
    """For a `DirectStack` on clusters with one stack's marks: it loses its state, and then runs as in a reclaim."""
    declared = {}
    for each in stack.state.values():
        if "release" in each.inputs:
            there = declared.setdefault(each.inputs["cluster"], reclaiming.Declared())
            there.releases.add("{namespace}/{release}".format_map(each.inputs))
        elif "members" in each.inputs:
            there = declared.setdefault(each.inputs["cluster"], reclaiming.Declared())
            there.sets[each.inputs["name"]] = sorted(each.inputs["members"])
    stack.state.clear()
    reclaim = reclaiming.Reclaim(id="new", stack="direct", declared=declared)
    _lost_marks.cache_clear()
    with mock.patch.object(reclaiming, "current", return_value=reclaim):
        yield


def custom_kinds(api):
    return [
        Kind(f"{spec['group']}/{version['name']}", spec["names"]["kind"])
        for spec in (crd["spec"] for crd in api.list(CRD))
        for version in spec["versions"]
        if version["storage"]
    ]


def disown(api):
    """As if somebody else had made it all."""
    for kind in (*custom_kinds(api), NAMESPACE, SECRET, CONFIG_MAP, SERVICE_ACCOUNT, *RBAC):
        for obj in api.list(kind, labels=OWNER, metadata_only=True):
            api.patch(Ref.of(obj), {"metadata": {"labels": {OWNER: None}, "managedFields": [{}]}})


def workloads(api):
    """A rebuilt object has another UID, and an edited one another `spec`."""
    kinds = (*custom_kinds(api), DEPLOYMENT, STATEFUL_SET, VOLUME_CLAIM)
    return {
        Ref.of(obj): (obj["metadata"]["uid"], obj.get("spec")) for kind in kinds for obj in api.list(kind)
    }
