"""Pulumi's state names a provider by its import path, so nothing here may move. The code is in `resources`."""

from metalfleet.kube.resources import guard, provider


class GuardProvider(guard.GuardProvider):
    pass


class RecordProvider(provider.BaseProvider):
    """For a resource that only stands for something in previews and reviews."""
