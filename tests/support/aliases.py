"""The URNs that a program declares, and those that its aliases say they had before."""

import re
from unittest import mock

from pulumi.runtime.proto import resource_pb2

from metalfleet.stacks import mock_run
from metalfleet.stacks.rendering import declared_by


def _short(urn):
    return re.sub(r"metalfleet:\w+:|pulumi-python:dynamic/metalfleet:", "", urn.split("::", 2)[2])


def _inherited(parent_was, parent, child):
    """As the engine has it: a child follows its parent's type, and its name if its own starts with that."""
    pairs = zip(*(urn.split("::", 1) for urn in (parent_was, parent, child)), strict=True)
    return "::".join(was + own.removeprefix(now) if own.startswith(now) else own for was, now, own in pairs)


def declared(environment):
    """Every resource's URN; and by each URN that one had before, today's."""
    renamed = {}

    class Monitor(mock_run._Monitor):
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

    with mock.patch.object(mock_run, "_Monitor", Monitor):
        return {_short(each.urn) for each in declared_by(environment)}, renamed
