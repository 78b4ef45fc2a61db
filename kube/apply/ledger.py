"""A record on the cluster of what a set was last asked to hold, written before anything else.

Pulumi saves nothing of a create or update that fails or is killed. The ledger is how the next run knows
that one happened, and which objects it may have made.
"""

import base64
import json
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

from metalfleet.base.errors import Failure
from metalfleet.kube.apply.ownership import Owner
from metalfleet.kube.objects import SECRET, Object, Ref

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_NAMESPACE = "kube-system"
_LABEL = "metalfleet.io/ledger"
_CONFIRMED = "metalfleet.io/confirmed"
_MAX_BYTES = 1 << 20
"""What a Secret can hold."""


class Ledger(NamedTuple):
    """Kept in a Secret, because the digest covers secret values."""

    name: str
    digest: str
    rules: str
    """The id of its lifecycle."""
    settings: str
    members: dict[str, list[Ref]]
    rolling: Sequence[str] = []
    """The members that a rollout has taken out of service, and has not seen working again."""

    @classmethod
    def read(cls, api: "Api", owner: Owner) -> Self | None:
        secret = api.get(_ref(owner))
        return cls._decode(secret) if secret else None

    @classmethod
    def of_stack(cls, api: "Api", token: str, *, confirmed: bool) -> list[Self]:
        labels = f"{_LABEL}={token},{'' if confirmed else '!'}{_CONFIRMED}"
        return [cls._decode(secret) for secret in api.list(SECRET, _NAMESPACE, labels=labels)]

    @classmethod
    def of_all_stacks(cls, api: "Api") -> list[tuple[str, Self]]:
        """Each with its stack's token."""
        secrets = api.list(SECRET, _NAMESPACE, labels=_LABEL)
        return [(secret["metadata"]["labels"][_LABEL], cls._decode(secret)) for secret in secrets]

    @staticmethod
    def address(owner: Owner) -> Ref:
        return _ref(owner)

    @classmethod
    def _decode(cls, secret: Object) -> Self:
        fields = json.loads(zlib.decompress(base64.b64decode(secret["data"]["ledger"])))
        members = {key: [Ref(*ref) for ref in refs] for key, refs in fields.pop("members").items()}
        return cls(**fields, members=members)

    def write(self, api: "Api", owner: Owner) -> None:
        packed = zlib.compress(json.dumps(self._asdict()).encode())
        if len(packed) > _MAX_BYTES:
            raise Failure(
                f"{self.name}: the names of its {len(self.members):,} members take over 1 MiB, the limit; "
                "share them out among several stacks"
            )
        data = {"ledger": base64.b64encode(packed).decode()}
        api.apply(SECRET.new(_ref(owner).name, _NAMESPACE, labels={_LABEL: owner.token}, data=data))


def confirm(api: "Api", owner: Owner) -> None:
    """Tell the ledger from that of a failed create, whose set Pulumi does not know."""
    api.patch(_ref(owner), {"metadata": {"labels": {_CONFIRMED: "true"}}})


def forget(api: "Api", owner: Owner) -> None:
    api.delete(_ref(owner))


def _ref(owner: Owner) -> Ref:
    return SECRET.ref(f"metalfleet.{owner.mark}", _NAMESPACE)
