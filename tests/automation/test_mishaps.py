"""One stack of hosts on the real engine, behind a proxy that is slow or wrong. The tests run in this order."""

import pytest

from metalfleet.components.common.metal3 import HOST
from support.bare_metal import fleet, host
from support.direct import DirectStack
from support.relay import HTML_404, Relay
from support.settings import on

HOSTS = [host() for _ in range(24)]
LEAVING = host("leaving")


@pytest.fixture(scope="module")
def relay(sandbox, cluster):
    DirectStack(sandbox).up({**on(sandbox, mgmt=cluster), "bareMetal": fleet()})
    with Relay(cluster) as relay:
        yield relay


@pytest.fixture(scope="module")
def config(sandbox, relay):
    def make(*hosts, **settings):
        return {
            **on(sandbox, mgmt=relay),
            "bareMetal": fleet(*hosts, mode="existing", namespace="rack", **settings),
        }

    return make


@pytest.fixture(scope="module")
def project(new_project, config):
    project = new_project()
    project.up(config(*HOSTS, LEAVING))
    return project


def test_one_404_from_a_proxy_does_not_power_off_a_host_that_is_being_detached(
    project, config, relay, cluster
):
    methods = []

    def once_after_the_patch(method, path):
        if path.endswith("/baremetalhosts/leaving"):
            methods.append(method)
            if methods[-2:] == ["PATCH", "GET"]:
                return HTML_404
            if "PATCH" in methods[:-4]:
                cluster.set_fault("BareMetalHost/leaving", None)
        return None

    cluster.set_fault("BareMetalHost/leaving", "stall")
    relay.intercept = once_after_the_patch
    project.up(config(*HOSTS))
    assert methods.index("DELETE") > methods.index("PATCH") + 4
    assert cluster.api.get(HOST.ref("leaving", "rack")) is None
    assert cluster.events("leaving") == ["inspected"]
