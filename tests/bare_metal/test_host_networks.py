"""Networks, groups and an inventory's notes, as a cluster and a reviewer get them."""

import json

import pytest

from metalfleet.automation import Stack
from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.kube.objects import SECRET, secret_text
from metalfleet.review.markdown import markdown
from metalfleet.review.revisions import compare
from support.bare_metal import HINTS, IMAGE, OTHER_IMAGE, fleet, host
from support.reviews import Repository

NMSTATE = "interfaces:\n- {name: br0, type: linux-bridge, mtu: 1500, 802.1x: {password: hunter2}}\n"


def bonded(vlan=100):
    interfaces = [
        {"interface": "bond0", "bond": {"interfaces": ["eno1", "eno2"], "mode": "active-backup"}},
        {"interface": "data", "vlan": {"id": vlan, "link": "bond0"}, "prefix": 24},
    ]
    network = {"bootInterface": "eno1", "interfaces": interfaces}
    return [{"match": {"labels": {"rack": "r1"}}, "settings": {"networkData": network}}]


def member(number, address=None):
    own = {
        "macAddresses": {"eno2": f"52:54:01:00:00:{number:02}"},
        "ipAddresses": {"data": address or f"198.51.100.{number}"},
    }
    return {"labels": {"rack": "r1"}, "networkData": own}


def test_a_groups_bond_reaches_the_cluster_and_nmstate_replaces_it_whole(rack):
    machine = host(**member(1))

    def stored():
        return rack.api.get(SECRET.ref(f"{machine['name']}-network-data", rack.namespace))

    rack.up(machine, hostGroups=bonded())
    links = json.loads(secret_text(stored(), "networkData"))["links"]
    assert [link["id"] for link in links] == ["eno1", "eno2", "bond0", "data"]
    assert links[0]["ethernet_mac_address"] == rack.live(machine)["spec"]["bootMACAddress"]
    assert rack.up(machine, hostGroups=bonded()) == {}

    rack.up(machine | {"networkData": {"nmstate": NMSTATE, "nmstateKey": "nmstate"}}, hostGroups=bonded())
    assert ([*stored()["data"]], secret_text(stored(), "nmstate")) == (["nmstate"], NMSTATE)
    assert rack.events(machine) == ["inspected"]


def test_a_consent_in_a_group_names_the_old_image(rack):
    machine = host(rootDeviceHints=HINTS)

    def groups(**settings):
        return [{"match": {"names": [machine["name"]]}, "settings": settings}]

    rack.up(machine, hostGroups=groups(image=IMAGE))
    rack.refuses("reimage", machine, hostGroups=groups(image=OTHER_IMAGE, reimage=OTHER_IMAGE["url"]))
    rack.up(machine, hostGroups=groups(image=OTHER_IMAGE, reimage=IMAGE["url"]))
    assert rack.live(machine)["spec"]["image"]["url"] == OTHER_IMAGE["url"]


def test_a_file_that_is_not_understood_changes_nothing(rack, tmp_path):
    (tmp_path / "h.csv").write_text(
        "name,bmc,Boot disk\ndoubted,redfish-virtualmedia://198.51.100.201,second\n"
    )
    config = rack.config([], {})
    config["bareMetal"]["hosts"] = str(tmp_path / "h.csv")
    with pytest.raises(Failure, match="may decide which disk is meant"):
        rack.stack.up(config)
    assert rack.live({"name": "doubted"}) is None


def test_a_review_reads_a_network_edit_and_refuses_a_duplicate(tmp_path):
    repository, hosts = Repository(tmp_path), [host(f"n{n}", **member(n)) for n in (1, 2, 3)]
    repository.commit({"bareMetal": fleet(*hosts, hostGroups=bonded())})

    def reviewed(address):
        repository.write(
            {"bareMetal": fleet(*hosts[:2], hosts[2] | member(3, address), hostGroups=bonded(200))}
        )
        return compare(repository.file, "HEAD")

    text = markdown(reviewed("198.51.100.33"))
    assert text.count("networkData.interfaces[data].vlan.id` `100` → `200`") == 1
    assert "networkData.ipAddresses.data` `198.51.100.3` → `198.51.100.33`" in text
    worst = reviewed("198.51.100.1").consequences[0]
    assert worst.level is Level.REFUSED
    assert "n3: networkData: 198.51.100.1 already belongs to n1" in worst.effect


def test_a_review_reads_an_edit_of_kept_nmstate_without_its_password(tmp_path):
    repository, machine = Repository(tmp_path), host("n1")

    def stack(text):
        network = {"nmstate": text, "nmstateKey": "networkData"}
        return {"bareMetal": fleet(machine | {"networkData": network}, mode="existing")}

    repository.commit(stack(NMSTATE))
    repository.write(stack(NMSTATE.replace("1500", "9000").replace("hunter2", "hunter3")))
    review = compare(repository.file, "HEAD")
    assert "interfaces[br0].mtu` `1500` → `9000`" in markdown(review)
    assert "hunter" not in review.as_json()


def sheet(folder):
    (folder / "racks").mkdir()
    (folder / "racks/r1.csv").write_text(
        "name,bmc,<b>Price</b>\nnoted,redfish-virtualmedia://198.51.100.200,1\n"
    )
    return {"hosts": "racks"}


def test_notes_reach_a_review_of_revisions_and_are_no_consequence(tmp_path):
    repository = Repository(tmp_path)
    repository.commit({"bareMetal": fleet(mode="existing") | sheet(tmp_path)})
    review = compare(repository.file, "HEAD")
    assert (review.notes, review.changed) == (("bare-metal: Columns left out: <b>Price</b>",), False)
    assert "### Notes on the inventory\n\n- bare-metal: Columns left out: `<b>Price</b>`" in markdown(review)


def test_notes_reach_a_real_preview(sandbox, rack, new_project):
    project, config = new_project(), rack.config([], {})
    config["bareMetal"] |= sheet(project.file.parent)
    project.configure(config)
    review = Stack.from_file(project.file, env=sandbox.environment()).preview()
    assert review.notes == ("bare-metal: Columns left out: <b>Price</b>",)
