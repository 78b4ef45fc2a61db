"""Pulumi's state names a provider by its import path, so nothing here may move. The code is in `resources`."""

from metalfleet.kube.resources import release


class ClaimProvider(release.PrecheckProvider):
    pass


class ReceiptProvider(release.FinalizerProvider):
    pass
