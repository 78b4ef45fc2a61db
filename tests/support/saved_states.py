"""What each example leaves in a user's state that a later metalfleet must still fit.

To record the examples anew: `PYTHONPATH=tests .venv/bin/python -m support.saved_states`
"""

import json
import re
from unittest import mock

import yaml
from pulumi.runtime.proto import resource_pb2

from metalfleet.catalog.sources import Sources
from metalfleet.kube.dynamic import load
from metalfleet.kube.objects import Ref, present
from metalfleet.stacks import rehearsal
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.rendering import OBJECT_SET, RELEASE, declared_by, objects_of
from support.direct import _provider
from support.settings import ROOT

FOLDER = ROOT / "tests/datacenter/saved"
EXAMPLES = {file.stem: file for file in sorted(ROOT.glob("examples/*.yaml"))}
_PATH = re.compile(r"metalfleet\.[\w.]+:[\w.]+")


def _short(urn):
    return re.sub(r"metalfleet:\w+:|pulumi-python:dynamic/metalfleet:", "", urn.split("::", 2)[2])


def _inherited(parent_was, parent, child):
    """As the engine has it: a child follows its parent's type, and its name if its own starts with that."""
    pairs = zip(*(urn.split("::", 1) for urn in (parent_was, parent, child)), strict=True)
    return "::".join(was + own.removeprefix(now) if own.startswith(now) else own for was, now, own in pairs)


def declared(environment):
    """By URN, what identifies each resource; and by each URN that one had before, today's."""
    renamed = {}

    class Monitor(rehearsal._Monitor):
        def GetDeploymentInfo(self, request):  # noqa: N802
            """For an engine without this feature, the SDK turns each alias into a URN."""
            info = super().GetDeploymentInfo(request)
            info.supportedFeatures.remove(resource_pb2.RESOURCE_MONITOR_FEATURE_ALIAS_SPECS)
            return info

        def RegisterResource(self, request):  # noqa: N802
            response = super().RegisterResource(request)
            renamed.update(dict.fromkeys(map(_short, request.aliasURNs), _short(response.urn)))
            for was, now in list(renamed.items()):
                if request.parent and now == _short(request.parent):
                    renamed[_inherited(was, now, _short(response.urn))] = _short(response.urn)
            return response

    # Upstream's manifests are not ours to record, and only some machines have them in their cache.
    with (
        mock.patch.object(rehearsal, "_Monitor", Monitor),
        mock.patch.object(Sources, "manifest_file", return_value=None),
    ):
        resources = declared_by(environment)
    return {_short(each.urn): _identity(each) for each in resources}, renamed


def _identity(resource):
    inputs = resource.inputs
    code = {path for value in inputs.values() if isinstance(value, str) for path in _PATH.findall(value)}
    if provider := _provider(inputs):
        code.add(f"{type(provider).__module__}:{type(provider).__qualname__}")
    objects = objects_of(resource) if resource.type == OBJECT_SET else ()
    found = {
        "code": sorted(code),
        "objects": sorted({str(Ref.of(obj)) for obj in objects}),
        "release": resource.type == RELEASE and f"{inputs['namespace']}/{inputs['name']}",
        "frozen": "record" in inputs and json.loads(inputs["record"])["frozen"],
    }
    return present({key: value or None for key, value in found.items()})


def breaks(saved, environment):
    """What today's code would delete, replace, refuse or fail to load, given that state."""
    today, renamed = declared(environment)
    for urn, was in saved.items():
        for path in was.get("code", ()):
            try:
                load(path)
            except (ImportError, AttributeError):
                yield f"{urn}: {path} has gone"
        if (now := today.get(urn, today.get(renamed.get(urn)))) is None:
            yield f"{urn}: would be deleted"
            continue
        if was.get("release") != now.get("release"):
            yield f"{urn}: would be replaced by {now.get('release')}"
        for name in (name for name in was.get("objects", ()) if name not in now.get("objects", ())):
            yield f"{urn}: {name} would be deleted"
        for setting, value in was.get("frozen", {}).items():
            if now.get("frozen", {}).get(setting, value) != value:
                yield f"{urn}: {setting} is frozen, and would be refused"


def read(name):
    return yaml.safe_load((FOLDER / f"{name}.yaml").read_text())


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for stale in FOLDER.glob("*.yaml"):
        stale.unlink()
    for name, file in EXAMPLES.items():
        record, _ = declared(Environment.from_file(file))
        (FOLDER / file.name).write_text(yaml.safe_dump(record, default_flow_style=None, width=1000))
        print(f"{name}: {len(record)} resources")
