import base64
import json

import pytest
import yaml

OWN = "hosts:\n- name: n1\n  bmc: {address: 'ipmi://bmc'}\n"
NODE = {"name": "n1", "pm_type": "ipmi", "pm_addr": "192.0.2.1", "mac": ["52:54:00:00:00:01"]}
IMAGE = {"url": "https://example.org/os.raw", "checksum": "a" * 64}


def summary(fleet):
    return [(host.name, host.state, host.bmc.address, host.boot_mac_address) for host in fleet.hosts]


def nodes(*entries):
    return json.dumps({"nodes": entries})


def manifest(metadata=None, **spec):
    bmc = {"address": "ipmi://bmc", "credentialsName": "login"}
    return {
        "kind": "BareMetalHost",
        "metadata": {"name": "n1", **(metadata or {})},
        "spec": {"bmc": bmc, "bootMACAddress": "52:54:00:00:00:01", "rootDeviceHints": {"wwn": "1"}, **spec},
    }


def secret(name, **values):
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    return {"kind": "Secret", "metadata": {"name": name}, "data": data}


def test_digits_stay_as_typed_in_yaml(load):
    (host,) = load(
        "- name: 007\n  bootMACAddress: 52:54:00:12:34:56\n  replacesMAC: 001122334455\n"
        "  bmc: {address: 192.0.2.1, password: 1.50}\n  rootDeviceHints: {serialNumber: 0123, wwn: 0x5000}\n"
        "  labels: {country: no, row: 12}\n  cleaning: true\n  inspection: 2\n"
        "  raid: {softwareRAIDVolumes: [{level: 1}]}\n  spec: {count: 3, on: true, text: '3'}\n",
        "hosts.yaml",
    ).hosts
    assert (host.name, host.boot_mac_address, host.replaces_mac) == (
        "007",
        "52:54:00:12:34:56",
        "00:11:22:33:44:55",
    )
    assert host.bmc.password.get_secret_value() == "1.50"
    assert host.root_device_hints.to_dict() == {"serialNumber": "0123", "wwn": "0x5000"}
    assert (host.labels, host.cleaning, host.inspection) == ({"country": "no", "row": "12"}, True, 2)
    assert host.spec == {"count": 3, "on": True, "text": "3"}


def test_anchors_and_merges_work(load):
    text = "x-a: &a {bootMode: legacy, description: a}\n" + OWN + "  <<: *a\n  description: b\n"
    (host,) = load(text, "hosts.yaml").hosts
    assert (host.boot_mode, host.description) == ("legacy", "b")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 50))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("h.yaml", BOMB, "aliases stand for more than 2,000,000"),
        ("h.yaml", CHAIN, "32 levels"),
        ("h.yaml", "[" * 40 + "]" * 40, "32 levels"),
        ("h.yaml", "[" * 100_000, "nest"),
        ("h.json", "[" * 100_000, "32 levels"),
        ("h.json", "[" * 40 + "]" * 40, "32 levels"),
        ("h.yaml", "hosts: &a [*a]", "no earlier anchor"),
        ("h.yaml", OWN + "  name: n2\n", "line 4, column 3: has the key 'name' twice"),
        ("h.json", '{"nodes": [], "nodes": []}', "'nodes' twice"),
        ("h.yaml", OWN + "  userData: *hunter2\n", "line 4, column 13"),
        ("h.yaml", OWN + "  userData: !hunter2\n", "line 4, column 13"),
        ("h.yaml", OWN + "  userData: hunter2: x\n", "line 4, column 20: is not YAML"),
        ("h.yaml", OWN.replace("}", ", password: a,hunter2}"), "a key has no value"),
        ("h.json", '{"nodes": [{"pm_password": hunter2}]}', "line 1, column 28: is not JSON"),
        ("h.yaml", OWN + "  bootMode: efi\n", "h.yaml, line 2, bootMode: must be"),
        ("h.yaml", OWN + "defaults: {}\n", "hostDefaults belongs in the stack file"),
        ("h.yaml", OWN + "---\n" + OWN, "2 YAML documents"),
        ("h.yaml", "hosts:\n\t- name: n1", "line 2, column 1: is not YAML: indent with spaces"),
        ("h.json", '{"nodes": [],\n}', "remove the comma"),
        ("h.json", "// racks\n{}", "it has no comments"),
        ("h.yaml", yaml.dump(manifest() | {"kind": "BareMetalHots"}), "needs `kind: BareMetalHost`"),
        ("h.yaml", "servers: []", "is not an inventory"),
        ("h.yaml", "# nothing\n", "lists no host"),
        ("h.json", nodes(NODE | {"mac": ["x"]}), "h.json, nodes[0], ports: 'x' is not a MAC"),
        ("h.json", nodes(NODE | {"pm_type": "pxe_drac"}), "inventory.bmcScheme"),
        ("h.json", nodes(NODE | {"name": None}), "inventory.namePrefix"),
        ("h.json", nodes(NODE | {"root_device": {"size": 480}}), "no hint that means the same"),
        (
            "h.yaml",
            yaml.dump(manifest(image=IMAGE, userData={"name": "u"})),
            "the Secret u is not in this file",
        ),
        ("h.yaml", yaml.dump(manifest(bootmode="legacy")), "did you mean bootMode?"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_gets_its_cause_and_no_password(name, text, cause, load, mistakes):
    (line,) = mistakes(load, text, name)
    assert cause in line
    assert "hunter2" not in line


def test_tripleo(load, examples):
    fleet = load((examples / "instackenv.json").read_text(), "instackenv.json")
    assert summary(fleet) == [
        ("controller-0", "new", "ipmi://192.0.2.31:6230", "52:54:00:aa:30:01"),
        ("compute-0", "new", "redfish://192.0.2.32/redfish/v1/Systems/1", "52:54:00:aa:30:02"),
    ]
    first, second = fleet.hosts
    assert (first.boot_mode, first.labels, first.root_device_hints) == (
        "legacy",
        {"profile": "control"},
        None,
    )
    assert second.root_device_hints.serial_number == "0012345632"


def test_settings_fill_the_gaps_in_an_old_tripleo_file(load):
    text = nodes(NODE | {"name": None, "pm_type": "idrac", "pm_addr": "2001:db8::1", "pm_port": 8443.0})
    fleet = load(text, "nodes.json", inventory={"bmcScheme": "idrac-redfish", "namePrefix": "n-"})
    assert summary(fleet) == [
        ("n-525400000001", "new", "idrac-redfish://[2001:db8::1]:8443", "52:54:00:00:00:01")
    ]


def test_ironic(load, examples):
    fleet = load((examples / "ironic-nodes.json").read_text(), "nodes.json")
    assert summary(fleet) == [
        ("node-0", "new", "redfish+https://192.0.2.41:8000/redfish/v1/Systems/0", "52:54:00:aa:40:01"),
        ("node-1", "new", "ipmi://192.0.2.42", "52:54:00:aa:40:02"),
    ]
    assert [host.bmc.disable_certificate_verification for host in fleet.hosts] == [True, False]
    assert fleet.hosts[1].bmc.password.get_secret_value() == "shared-secret"


def test_a_node_that_ironic_has_deployed_is_running(load):
    node = {"name": "n1", "driver": "ipmi", "driver_info": {"ipmi_address": "bmc"}, "ports": NODE["mac"]}
    assert load(nodes(node | {"provision_state": "active"}), "nodes.json").hosts[0].state == "running"


def test_openshift(load, examples):
    text = (examples / "install-config.yaml").read_text()
    fleet = load(text, "install-config.yaml")
    master, worker = fleet.hosts
    assert (master.boot_mode, master.labels) == ("UEFISecureBoot", {"role": "master"})
    assert master.root_device_hints.to_dict() == {"minSizeGigabytes": 400, "rotational": False}
    assert (worker.bmc.address, worker.network_data) == ("ipmi://192.0.2.52", None)
    assert fleet.notes == ("Fields left out: baseDomain",)


def test_manifests(load, examples):
    fleet = load((examples / "baremetalhosts.yaml").read_text(), "hosts.yaml")
    assert summary(fleet) == [
        ("worker-1", "new", "redfish://192.0.2.71/redfish/v1/Systems/1", "52:54:00:aa:70:01"),
        ("storage-1", "running", "ipmi://192.0.2.72", "52:54:00:aa:70:02"),
    ]
    assert [host.bmc.password.get_secret_value() for host in fleet.hosts] == [
        "example-password",
        "shared-secret",
    ]


def test_a_manifest_brings_its_secrets_but_no_consent_to_wipe(load):
    network = {"links": [{"id": "a", "mtu": 9000}], "networks": [{"link": "a"}], "services": []}
    items = [
        manifest(
            image=IMAGE,
            userData={"name": "data"},
            preprovisioningNetworkDataName="data",
            automatedCleaningMode="metadata",
        ),
        secret("login", username="root\n", password="pw"),
        secret("data", value="#cloud-config\n", networkData=json.dumps(network)),
    ]
    (host,) = load(json.dumps({"kind": "List", "items": items}), "export.json").hosts
    assert (host.bmc.username.get_secret_value(), host.user_data.get_secret_value()) == (
        "root",
        "#cloud-config\n",
    )
    assert json.loads(host.network_data_json()) == network
    assert (host.image.url, host.cleaning) == (IMAGE["url"], False)


def test_what_cluster_api_wrote_is_not_read_back(load):
    labels = {"rack": "r1", "cluster.x-k8s.io/cluster-name": "c", "metalfleet.io/owner": "x"}
    claimed = manifest(
        {"labels": labels}, consumerRef={"name": "m"}, online=True, image=IMAGE, metaData={"name": "m"}
    )
    (host,) = load(yaml.dump(claimed), "hosts.yaml").hosts
    assert (host.labels, host.image, host.online, host.spec) == ({"rack": "r1"}, None, None, {})
