"""What each example leaves in a user's state that a later metalfleet must still fit.

To record each example that has no file yet: `PYTHONPATH=tests .venv/bin/python -m support.saved_states`
"""

import json
import re
from unittest import mock

from pulumi.runtime.proto import resource_pb2
from pydantic import SecretStr

from metalfleet.catalog.sources import Sources
from metalfleet.components.common.fields import leaves
from metalfleet.kube.consequence import Level, lines
from metalfleet.kube.dynamic import known, load
from metalfleet.kube.objects import Ref, mapped, present
from metalfleet.kube.packing import unpack
from metalfleet.stacks import rehearsal
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.rendering import RELEASE, declared_by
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
    """By URN, each resource's inputs; and by each URN that one had before, today's."""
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
    return {_short(each.urn): _saved(each) for each in resources}, renamed


def _saved(resource):
    """Its inputs as Pulumi hands them back, less what only a cluster could supply."""
    inputs = mapped(
        resource.inputs, lambda each: each.get_secret_value() if isinstance(each, SecretStr) else each
    )
    inputs = {key: value for key, value in inputs.items() if all(known(each) for _, each in leaves(value))}
    return present(inputs | {"elsewhere": None})


def breaks(saved, environment):
    """What today's code would delete, replace, disturb, refuse or fail to read, given that state."""
    today, renamed = declared(environment)
    for urn, old in saved.items():
        new = today.get(urn, today.get(renamed.get(urn)))
        try:
            yield from (f"{urn}: {each}" for each in _breaks(urn, old, new))
        except (ImportError, AttributeError, LookupError) as error:
            yield f"{urn}: cannot be read: {error!r}"


def _breaks(urn, old, new):
    for path in (path for value in old.values() if isinstance(value, str) for path in _PATH.findall(value)):
        load(path)
    if new is None:
        yield "would be deleted"
    elif RELEASE in urn and _release(old) != _release(new):
        yield f"would be replaced by {_release(new)}"
    elif provider := _provider(old):
        list(provider.consequences(old, {}))  # A removal, too, must be able to read it.
        yield from (f"{name} would be deleted" for name in sorted(_objects(old) - _objects(new)))
        # A default version that has moved asks for a setting, and changes nothing until it has one.
        found = (each for each in provider.consequences(old, new) if "the default is now" not in each.effect)
        yield from lines(each for each in found if each.level > Level.NOTICE)


def _release(inputs):
    return f"{inputs['namespace']}/{inputs['name']}"


def _objects(inputs):
    return {str(Ref.of(obj)) for member in inputs.get("members", {}).values() for obj in unpack(member)}


def read(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


if __name__ == "__main__":
    for name, file in EXAMPLES.items():
        if not (target := FOLDER / f"{name}.json").exists():
            record, _ = declared(Environment.from_file(file))
            rows = (f"{json.dumps(urn)}: {json.dumps(record[urn], sort_keys=True)}" for urn in sorted(record))
            target.write_text("{\n" + ",\n".join(rows) + "\n}\n")
            print(f"{name}: {len(record)} resources")
