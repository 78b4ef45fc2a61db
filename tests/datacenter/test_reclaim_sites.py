"""`metalfleet reclaim` while a site is down, through the real Pulumi CLI."""

import pytest

from metalfleet.components.rancher import kinds
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.objects import CONFIG_MAP, SECRET
from support.apps import banner, stock, web
from support.estate import lose_state, metalfleet, workloads
from support.rancher import run_rancher
from support.relay import DROP, Relay
from support.settings import on

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


def test_a_site_that_is_down_is_left_to_a_later_reclaim(sandbox, start_cluster, new_project):
    stock(sandbox)
    mgmt, edge, project = start_cluster(), start_cluster("edge"), new_project()
    run_rancher(mgmt)

    def config(text):
        shop = {"name": "shop", "cluster": "edge", "namespaces": ["till"]}
        content = {"imports": ["edge"], "projects": [shop], "settings": {"ui-pl": text}}
        return on(sandbox, mgmt=mgmt, edge=route) | {
            "rancher": {"cluster": "mgmt", "existing": True, "content": content},
            "apps": {"clusters": ["edge"], "workloads": [web("shop"), banner("shop", text)]},
        }

    def reclaim(status):
        return metalfleet(project, "reclaim", project.stack, typed=project.stack, status=status)

    with Relay(edge) as route:
        project.up(config("open"))
        lose_state(project)
        before = workloads(edge.api)
        route.intercept = lambda method, path: DROP
        assert "reclaimed, except for these sites: edge" in reclaim(1)
        project.up(config("closed"))
        assert kinds.setting(mgmt.api, "ui-pl") == "closed"

        route.intercept = lambda method, path: None
        assert "edge: was down when the stack was reclaimed" in project.up(fails=True)
        assert "cluster edge: is reclaimed with the owner token" in reclaim(0)
        assert workloads(edge.api) == before
        assert len(history(edge.api, "shop", "web")) == 1
        assert edge.api.get(CONFIG_MAP.ref("banner", "shop"))["data"] == {"text": "closed"}
        assert project.changes() == []
        project.destroy()
    assert edge.api.list(SECRET, labels=OWNER) == edge.api.list(CONFIG_MAP, labels=OWNER) == []
