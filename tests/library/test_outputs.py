"""What is refused of an Output, and when."""

import pulumi
import pytest
from pulumi import Output
from pydantic import ValidationError

from metalfleet.base.computed import ADDRESS, stand_in
from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.catalog.sources import Sources
from metalfleet.components import (
    Apps,
    AppsArgs,
    BareMetalOperator,
    BareMetalOperatorArgs,
    OcmFleet,
    OcmFleetArgs,
    Rancher,
    RancherArgs,
    RancherVcluster,
    RancherVclusterArgs,
    WorkloadCluster,
    WorkloadClusterArgs,
)
from metalfleet.components.bare_metal.lifecycle import BareMetalLifecycle, BareMetalSettings
from metalfleet.kube import Cluster, Credentials, Guard, register_object_transform
from metalfleet.kube.objects import CONFIG_MAP, SECRET, secret_text
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.systems import metal3_hosts
from metalfleet.stacks.mock_run import run_with_mocks
from support.bare_metal import host
from support.rancher import BACKUP, PASSWORD, SERVER

given = Output.from_input


def mgmt():
    return Cluster("mgmt", kubeconfig="mgmt", sources=Sources(fetch=False))


def rancher(**server):
    return Rancher("r", RancherArgs(server=SERVER | server), cluster=mgmt())


def metal(**settings):
    return BareMetalOperator("m", BareMetalOperatorArgs(**settings), cluster=mgmt())


def ironic(address):
    dhcp = {"networkCIDR": "172.22.0.0/24", "rangeBegin": "172.22.0.100", "rangeEnd": "172.22.0.200"}
    return metal(
        ironic={
            "nodeSelector": {"a": "b"},
            "networking": {"interface": "eno2", "ipAddress": address, "dhcp": dhcp},
        }
    )


def on_vsphere(address):
    infrastructure = {
        "provider": "vsphere",
        "server": "vc.example.com",
        "datacenter": "d",
        "thumbprint": ":".join(["AB"] * 20),
        "username": "u",
        "password": "p",
        "endpoint": {"address": address},
        "machine": {"template": "t", "network": "n"},
    }
    args = WorkloadClusterArgs(infrastructure=infrastructure, pod_cidr="10.42.0.0/16")
    return WorkloadCluster("w", args, manager=mgmt())


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (
            lambda: rancher(hostname=given("Not A Name")),
            "r: server.hostname: 'Not A Name' is not a valid name",
        ),
        (
            lambda: rancher(hostname=Output.secret("hush.example.com")),
            "r: server.hostname: cannot be a secret",
        ),
        (lambda: rancher(hostname=given(None)), "r: server.hostname: is an Output that holds nothing"),
        (lambda: rancher(hostname=given(7)), "r: server.hostname: is an Output that holds int"),
        (lambda: rancher(bootstrapPassword=Output.secret("hush")), "r: server.bootstrapPassword: "),
        (
            lambda: rancher(additionalCa=given("hush-PRIVATE KEY-----")),
            "r: server.additionalCa: holds a private key",
        ),
        (
            lambda: rancher(
                backup=BACKUP | {"s3": BACKUP["s3"] | {"endpoint": given("https://s3.example.com/")}}
            ),
            "give it as 's3.example.com'",
        ),
        (
            lambda: metal(
                mode="existing",
                hosts=[host(state="new")],
                host_defaults={"bmc": {"username": "u", "password": Output.secret(" ")}},
            ),
            "m: hosts[0].bmc.password: ",
        ),
        (lambda: ironic(given("172.23.0.2")), "172.23.0.2 is outside dhcp.networkCIDR"),
        (lambda: ironic(given("fd00::2")), "is not an IPv4 address"),
        (lambda: on_vsphere(given("10.42.0.9")), "10.42.0.9"),
    ],
)
def test_a_wrong_value_is_named_and_nothing_of_the_component_is_declared(program, message):
    seen = []
    with pytest.raises(Failure) as caught:
        run_with_mocks(program, lambda declared: seen.append(declared.name) or ("", {}))
    assert message in str(caught.value)
    assert "hush" not in str(caught.value)
    assert {*seen} <= {"mgmt"}


def test_no_stand_in_is_written_when_an_up_leaves_a_value_unknown():
    with pytest.raises(Failure, match=r"server\.hostname: is not known, as this run leaves out"):
        run_with_mocks(lambda: rancher(hostname=given(pulumi.UNKNOWN)), preview=False)


def test_an_unknown_value_hides_no_mistake_beside_it():
    with pytest.raises(ValidationError, match="bootstrapPassword"):
        run_with_mocks(lambda: rancher(hostname=given(pulumi.UNKNOWN), bootstrapPassword="short"))


@pytest.mark.parametrize(
    "key", ["namespace", "mode", "tolerateFailures", "waitForHosts", "ironic", "rollout"]
)
def test_names_counts_and_modes_say_that_they_stay_plain(key):
    with pytest.raises(ValidationError, match=rf"{key}\n +cannot be an Output"):
        run_with_mocks(lambda: metal(**{key: given("x")}))


def test_an_unknown_password_hides_no_wipe_and_counts_as_a_change(direct, start_cluster, unique, capsys):
    cluster = start_cluster(simulate=False)
    machine = host(state="new")

    def program(password, **fields):
        args = BareMetalOperatorArgs(
            mode="existing",
            wait_for_hosts=False,
            namespace=unique,
            hosts=[machine | fields],
            host_defaults={"bmc": {"username": "u", "password": password}},
        )
        BareMetalOperator("m", args, cluster=Cluster("mgmt", kubeconfig=cluster.kubeconfig))

    Simulator(cluster).serve([metal3_hosts.HOST])
    direct.up(lambda: program(Output.secret("first-password")))
    assert direct.preview(lambda: program("first-password")) == {}
    assert direct.preview(lambda: program(given(pulumi.UNKNOWN)))["m-hosts"] == "update"
    capsys.readouterr()
    direct.preview(lambda: program(given(pulumi.UNKNOWN), cleaning=True))
    assert Level.DESTRUCTIVE.name.lower() in capsys.readouterr().err.lower()


def test_a_transform_that_comes_late_or_renames_an_object_is_refused():
    def declare():
        cluster = mgmt()
        cluster.objects("set", [CONFIG_MAP.new("a", "default")], parent=cluster)

    with pytest.raises(Failure, match="before the first component"):
        run_with_mocks(lambda: (declare(), register_object_transform(print)))
    with pytest.raises(Failure, match="ConfigMap default/a: a transform must keep"):
        run_with_mocks(
            lambda: (register_object_transform(lambda obj, _: obj["metadata"].update(name="b")), declare())
        )


def test_a_rancher_takes_its_hostname_from_an_output(direct, start_cluster, sandbox, capsys):
    cluster = start_cluster()

    def program(hostname, password=PASSWORD):
        on = Cluster("mgmt", kubeconfig=cluster.kubeconfig, sources=Sources(str(sandbox.bundle)))
        server = {"hostname": hostname, "bootstrapPassword": password, "verifyUrl": False}
        Rancher("r", RancherArgs(server=server), cluster=on).url.apply(urls.append)

    urls = []
    assert direct.preview(lambda: program(given(pulumi.UNKNOWN), given(pulumi.UNKNOWN)))
    direct.up(lambda: program(given("rancher.localhost"), Output.secret(PASSWORD.get_secret_value())))
    assert urls == ["https://rancher.localhost"]
    assert direct.preview(lambda: program("rancher.localhost")) == {}

    capsys.readouterr()
    direct.preview(lambda: program(given(pulumi.UNKNOWN)))
    assert "disruptive: hostname: changes for every browser" in capsys.readouterr().err


def test_what_only_a_stand_in_fails_is_left_for_up_to_refuse(direct, capsys):
    def program(address):
        settings = BareMetalSettings(mode="existing", immutable={"address": stand_in(address, ADDRESS)})
        Guard("guard", BareMetalLifecycle, settings, parent=None)

    direct.up(lambda: program(given("192.0.2.1")))
    direct.preview(lambda: program(given(pulumi.UNKNOWN)))
    assert "not known yet, and `up` may refuse it" in capsys.readouterr().err
    with pytest.raises(Failure, match=r"192\.0\.2\.2"):
        direct.up(lambda: program(given("192.0.2.2")))


def test_a_first_preview_asks_no_unknown_address(direct, start_cluster, sandbox):
    harvester, sources = start_cluster("harvester"), Sources(str(sandbox.bundle))

    def program():
        on, unknown = Cluster("host", kubeconfig=harvester.kubeconfig, sources=sources), given(pulumi.UNKNOWN)
        args = RancherVclusterArgs(hostname=unknown, bootstrap_password=unknown, ingress_address=unknown)
        RancherVcluster("virtual", args, cluster=on)
        hub = OcmFleetArgs(hub={"apiServer": unknown}, spokes=[{"name": "edge", "kubeconfig": unknown}])
        OcmFleet("ocm", hub, cluster=on)

    assert {"virtual", "ocm-spokes"} <= direct.preview(program).keys()


def test_no_message_quotes_a_secret_number():
    with pytest.raises(Failure, match=r"server\.values\.pin: ") as caught:
        run_with_mocks(lambda: rancher(values={"pin": Output.secret(4242.5)}))
    assert "4242" not in str(caught.value)


@pytest.mark.parametrize("place", ["cluster", "site", "spoke"])
def test_no_message_quotes_a_secret_that_is_no_kubeconfig(direct, place, capsys, caplog):
    def program():
        token = Output.secret("hush-token")
        if place != "spoke":
            return Cluster("edge", kubeconfig=token, site=place == "site")
        args = OcmFleetArgs(
            hub={"apiServer": "https://hub.example.com"}, spokes=[{"name": "e", "cluster": "e"}]
        )
        return OcmFleet("ocm", args, cluster=mgmt(), spoke_clusters={"e": Credentials(token)})

    with pytest.raises(Failure, match="the kubeconfig is malformed") as caught:
        (run_with_mocks if place == "spoke" else direct.preview)(program)
    assert "hush" not in str(caught.value) + capsys.readouterr().err + caplog.text


def test_a_secrets_whole_content_and_a_secret_path_can_be_outputs(direct, start_cluster, unique):
    cluster = start_cluster(simulate=False)

    def program():
        login = SECRET.new(unique, "default", stringData=Output.secret({"password": "hush"}))
        on = Cluster("mgmt", kubeconfig=Output.secret(str(cluster.kubeconfig)))
        Apps("apps", AppsArgs(workloads=[{"name": "login", "manifest": [login]}]), clusters=[on])

    assert "hush" not in repr(run_with_mocks(program))
    direct.up(program)
    assert secret_text(cluster.api.get(SECRET.ref(unique, "default")), "password") == "hush"
    assert direct.preview(program) == {}
