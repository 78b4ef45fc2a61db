"""Pulumi's state names a provider by its import path, so nothing here may move. The code is in `resources`."""

from metalfleet.kube.resources import guard, hook


class GuardProvider(guard.GuardProvider):
    pass


class HookProvider(hook.HookProvider):
    pass
