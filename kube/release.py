"""Pulumi's state names a provider by its import path, so nothing here may move. The code is in `resources`."""

from metalfleet.kube.resources import helm_release, release, sweep


class ClaimProvider(release.PrecheckProvider):
    pass


class ReceiptProvider(release.FinalizerProvider):
    pass


class HelmProvider(helm_release.HelmReleaseProvider):
    pass


class SweepProvider(sweep.SweepProvider):
    pass
