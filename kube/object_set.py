"""Pulumi's state names a provider by its import path, so nothing here may move. The code is in `resources`."""

from metalfleet.kube.resources import object_set, rollout


class ObjectSetProvider(object_set.ObjectSetProvider):
    pass


class RolloutProvider(rollout.RolloutProvider):
    pass
