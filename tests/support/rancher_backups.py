"""Every disruptive edit to the backups of a `metalfleet:rancher`."""

from metalfleet.base.consequence import Level
from support.rancher import BACKUP, SERVER


def _stack(backup):
    return {"rancher": {"cluster": "mgmt", "server": {**SERVER, "verifyUrl": False, "backup": backup}}}


EDITS = [
    (
        "keep fewer backups",
        _stack(BACKUP),
        _stack(BACKUP | {"retention": 3}),
        Level.DESTRUCTIVE,
        "the newest 3",
    ),
    ("stop the backups", _stack(BACKUP), _stack(None), Level.DISRUPTIVE, "the files stay in the bucket"),
]
