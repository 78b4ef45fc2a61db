"""Real Ironic on loopback, between emulated machines and a driver that makes Bare Metal Operator's calls."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.rig", f"{__name__}.scenarios", f"{__name__}.hardware")
