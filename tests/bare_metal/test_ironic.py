"""Edits of an Ironic that runs. The tests share one stack, and each leaves it working."""

import pytest
import trustme
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.kinds import OPERATOR, OUR_IRONIC
from metalfleet.components.common.metal3 import IRONIC
from metalfleet.kube.objects import DEPLOYMENT, dig, merge
from support.bare_metal import DHCP, ON_A_NODE, fleet
from support.direct import DirectStack
from support.settings import on

SERVICE = DEPLOYMENT.ref("ironic-service", "ironic")
DATABASE = {"host": "db.example.com", "name": "ironic", "username": "ironic", "password": SecretStr("one")}
LOGINS = {"database": DATABASE, "username": "bmo", "password": SecretStr("one")}
RESTARTS = "restarts Ironic, which fails any inspection or imaging under way"


@pytest.fixture(scope="module")
def stack(sandbox):
    return DirectStack(sandbox)


@pytest.fixture
def up(sandbox, cluster, stack):
    def up(ironic, *, preview=False, **settings):
        config = {**on(sandbox, mgmt=cluster), "bareMetal": fleet(ironic=ironic, **settings)}
        return stack.up(config, preview=preview)

    return up


def pod(cluster):
    return cluster.api.get(SERVICE)["spec"]["template"]


def test_every_block_that_was_added_can_be_removed(up, cluster, stack):
    up({})
    bare = cluster.api.get(OUR_IRONIC)["spec"]
    blocks = {
        "networking": {"dhcp": DHCP, "bindInterface": False},
        "tls": {"disableVirtualMediaTLS": False},
        "agentImages": [{"kernel": "http://192.0.2.1/k", "initramfs": "http://192.0.2.1/r"}],
        "prometheusExporter": {"disableServiceMonitor": True},
        "networkingService": {"enabled": False},
        "spec": {"images": {"ironic": "example.com/ironic:1"}, "inspection": {"collectors": ["lldp"]}},
    }
    up(merge(ON_A_NODE, blocks))
    stack.refresh()
    assert up(merge(ON_A_NODE, blocks)) == {}
    with cluster.asleep(IRONIC.kind):
        for _ in range(2):
            with pytest.raises(Failure, match="gave up waiting"):
                up({}, timeoutSeconds=1)
        # The real operator would not put the block back, and its ports have no other source.
        assert cluster.api.get(OUR_IRONIC)["spec"].get("networking") == bare["networking"]
    up({})
    spec = cluster.api.get(OUR_IRONIC)["spec"]
    assert {key: spec[key] for key in spec if key not in ("overrides", "nodeSelector")} == bare
    assert "agentImages" not in spec.get("overrides", {})
    assert pod(cluster)["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux"}
    stack.refresh()
    assert up({}) == {}


def test_a_database_that_would_get_no_tables_is_announced(up, capsys):
    up({})
    for version, is_announced in (("35.0", True), ("37.0", False)):
        capsys.readouterr()
        up(LOGINS | {"version": version}, preview=True)
        assert ("ironic-dbsync" in capsys.readouterr().err) == is_announced


def test_an_edit_is_announced_reaches_the_pod_and_is_awaited(up, cluster, capsys):
    up(edited := LOGINS)
    for edit in (
        {"database": {"password": SecretStr("two")}},
        {"password": SecretStr("two")},
        {"operator": {"agentBaseUrl": "https://mirror.example.com/agents"}},
    ):
        before, edited = pod(cluster), merge(edited, edit)
        capsys.readouterr()
        up(edited, preview=True)
        assert RESTARTS in capsys.readouterr().err
        with cluster.asleep(IRONIC.kind):
            for _ in range(2):
                with pytest.raises(Failure, match="gave up waiting"):
                    up(edited, timeoutSeconds=1)
        up(edited)
        assert pod(cluster) != before
        assert cluster.api.get(SERVICE)["status"]["availableReplicas"] == 1
    assert pod(cluster)["spec"]["containers"][0]["env"][0]["value"] == "https://mirror.example.com/agents"


def test_a_new_ca_for_the_bmcs_restarts_nothing(up, cluster, capsys):
    first, second = ({**LOGINS, "tls": {"bmcCA": trustme.CA().cert_pem.bytes().decode()}} for _ in range(2))
    up(first)
    before = pod(cluster)
    capsys.readouterr()
    up(second, preview=True)
    assert RESTARTS not in capsys.readouterr().err
    up(second)
    assert pod(cluster) == before


@pytest.mark.parametrize(
    ("ironic", "way_out"),
    [
        ({"prometheusExporter": {}}, "set `disableServiceMonitor: true`"),
        ({"highAvailability": True}, "set `insecureRPC: true`"),
        ({"operator": {"env": {"IRONIC_IMAGE": "example.com/ironic:1"}}}, "set ironic.spec.images.ironic"),
    ],
)
def test_what_would_never_work_is_refused(up, ironic, way_out):
    for preview in (True, False):
        with pytest.raises(Failure, match=way_out):
            up(LOGINS | ironic, preview=preview)


def test_an_exporter_that_is_off_passes_the_webhook_of_high_availability(up, cluster):
    up(
        {
            **LOGINS,
            "highAvailability": True,
            "tls": {"insecureRPC": True},
            "prometheusExporter": {"enabled": False},
        }
    )
    assert cluster.api.get(OUR_IRONIC)["spec"]["prometheusExporter"]["disableServiceMonitor"] is True


def test_the_operators_temporary_files_are_bounded_from_its_next_restart(up, cluster, stack):
    def limit():
        [container] = cluster.api.get(OPERATOR)["spec"]["template"]["spec"]["containers"]
        return dig(container, "resources", "limits", "ephemeral-storage")

    up(LOGINS)
    assert limit() == "1Gi"
    earlier = cluster.api.get(OPERATOR)
    del earlier["spec"]["template"]["spec"]["containers"][0]["resources"]
    cluster.api.patch(OPERATOR, {"spec": earlier["spec"]})
    stack.refresh()
    assert (up(LOGINS), limit()) == ({}, None)
    up(LOGINS, operator={"env": {"PROVISIONING_LIMIT": "5"}})
    assert limit() == "1Gi"


def test_a_restart_waits_until_the_database_is_migrated(up, cluster):
    up(LOGINS)
    cluster.set_fault("Ironic/ironic", "the pod cannot download the agent")
    with pytest.raises(Failure, match="cannot download"):
        up(upgraded := LOGINS | {"version": "37.0"})
    before = pod(cluster)["metadata"]["annotations"].get("metalfleet.io/restart")
    edited = merge(upgraded, {"database": {"password": SecretStr("three")}})
    with pytest.raises(Failure, match="cannot download"):
        up(edited, timeoutSeconds=1)
    cluster.set_fault("Ironic/ironic", None)
    up(edited)
    assert pod(cluster)["metadata"]["annotations"]["metalfleet.io/restart"] != before
