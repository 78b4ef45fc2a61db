"""Workloads on a site that is down, on the real engine."""

import subprocess

import pytest

from metalfleet.automation import DeferredError, Level, RefusedError, RunFailedError, Stack
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.objects import CONFIG_MAP
from support.apps import banner, stock, web
from support.project import write_stack_file
from support.relay import DROP, Relay
from support.settings import on

pytestmark = [pytest.mark.engine, pytest.mark.long]


def test_a_dead_site_blocks_no_upgrade_and_no_removal_elsewhere(sandbox, start_cluster, tmp_path):
    stock(sandbox)
    a, b, file = start_cluster("edge"), start_cluster("edge"), tmp_path / "Pulumi.apps.yaml"
    write_stack_file(file, {})
    stack = Stack.from_file(file, env=sandbox.environment())

    def up(*workloads, clusters="ab", known="ab", **settings):
        apps = {"clusters": [*clusters], "workloads": [*workloads], **settings}
        write_stack_file(
            file, on(sandbox, **{name: {"a": route, "b": b}[name] for name in known}) | {"apps": apps}
        )
        return stack.up(stop_at=Level.REFUSED)

    def cut(is_cut):
        route.intercept = lambda method, path: DROP if is_cut else None

    def held():
        return [
            (len(history(each.api, "shop", "web")), bool(each.api.get(CONFIG_MAP.ref("banner", "shop"))))
            for each in (a, b)
        ]

    with Relay(a) as route:
        up(web("shop"), banner("shop"))
        assert stack.status().healthy
        with a.fault("Pod/web", "stall"), pytest.raises(RunFailedError, match=r"untouched \(1\): b"):
            up(web("shop", "1.1.0"), banner("shop"), timeoutSeconds=2)
        assert held() == [(2, True), (1, True)]

        cut(True)
        with pytest.raises(DeferredError, match="a does not answer"):
            up(web("shop", "1.1.0"))
        assert held() == [(2, True), (2, False)]
        output = subprocess.run(
            ["pulumi", "up", "--yes", "--refresh", "--stack=apps", "--non-interactive"],
            cwd=tmp_path,
            env=sandbox.environment(),
            check=True,
            capture_output=True,
            text=True,
        ).stdout
        assert "cluster a does not answer" in output
        with pytest.raises(DeferredError, match="a does not answer"):
            up(clusters="b")
        assert held() == [(2, True), (0, False)]

        cut(False)
        up(web("shop", "1.1.0"))
        assert held() == [(3, False), (1, False)]

        cut(True)
        with pytest.raises(RefusedError, match=r"`apps\.forceRemove`"):
            up(web("shop", "1.1.0"), clusters="b", known="b")
        up(web("shop", "1.1.0"), clusters="b", known="b", forceRemove=["a"])
        assert held() == [(3, False), (1, False)]
        assert not stack.preview().changed
