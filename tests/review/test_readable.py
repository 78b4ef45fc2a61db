"""The list of changes reads as a person would write it."""

import trustme
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.kube.apply.packed import Described, is_edited
from metalfleet.kube.objects import merge
from metalfleet.kube.resources.packing import pack
from metalfleet.review.fields import differences
from metalfleet.review.markdown import markdown
from metalfleet.review.model import Field
from metalfleet.review.revisions import compare
from support import harvester_mcm, rancher_vcluster
from support.bare_metal import HINTS, IMAGE, OTHER_IMAGE, fleet, host
from support.leaks import leaked
from support.rancher import SERVER
from support.self_managed_rancher import INFRASTRUCTURE

CLUSTERS = {"clusters": {name: {"kubeconfig": name} for name in ("mgmt", "harvester")}}


def reviewed(repository, before, after):
    repository.commit(before)
    repository.write(after)
    return compare(repository.file, "HEAD")


def fields(review, kind):
    return [field for change in review.changes if change.kind == kind for field in change.fields]


def guest(*pools):
    return {**CLUSTERS, "harvesterMcm": harvester_mcm.settings(harvester_mcm.guest("shop", *pools))}


def test_a_pool_that_is_put_first_changes_no_other(repository):
    first, logs = harvester_mcm.pool(), harvester_mcm.pool("logs", roles=["worker"])
    found = fields(reviewed(repository, guest(first), guest(logs, first)), "Cluster")
    assert Field("spec.rkeConfig.machinePools[logs].workerRole", None, True) in found
    assert [each for each in found if each.old is not None or "logs" not in each.path] == []


def test_a_replaced_template_shows_what_differs(repository):
    review = reviewed(
        repository, guest(harvester_mcm.pool(cpuCount=2)), guest(harvester_mcm.pool(cpuCount=4))
    )
    found = [each for each in fields(review, "Cluster") if not each.path.endswith(".name")]
    assert found == [Field("HarvesterConfig shop-all.cpuCount", "2", "4")]


def test_a_pools_cloud_init_is_compared_key_by_key_and_its_password_is_not_shown(repository):
    old, new = (
        guest(
            harvester_mcm.pool(
                userData={"timezone": zone, "users": [{"name": "ops", "passwd": f"s3cret-{zone}"}]}
            )
        )
        for zone in ("UTC", "CET")
    )
    review = reviewed(repository, old, new)
    assert Field("HarvesterConfig shop-all.userData.timezone", "UTC", "CET") in fields(review, "Cluster")
    assert "s3cret" not in review.as_json()


def test_an_item_without_a_name_that_is_put_first_changes_no_other():
    pods, secrets = ({"resources": [each]} for each in ("pods", "secrets"))
    found = differences({"rules": [pods]}, {"rules": [secrets, pods]})
    assert found == [Field("rules[0].resources[0]", None, "secrets")]


def test_a_template_that_is_a_member_shows_what_differs_and_no_plan_is_listed(repository):
    def machines(size):
        given = {"provider": "vsphere", **INFRASTRUCTURE["vsphere"]}
        settings = {"infrastructure": merge(given, {"machine": {"cpus": size}}), "rancher": SERVER}
        return {"selfManagedRancher": settings}

    review = reviewed(repository, machines(4), machines(8))
    assert {each.action for each in review.changes} == {"change"}
    assert (4, 8) in [field[1:] for each in review.changes for field in each.fields]
    assert "leftovers" not in markdown(review)


def test_a_network_setting_is_shown_although_it_travels_in_a_secret(repository):
    machine = host("a", networkData={"address": "192.0.2.10/24", "vlan": 10})
    moved = machine | {"networkData": {"address": "192.0.2.10/24", "vlan": 20}}
    review = reviewed(repository, {"bareMetal": fleet(machine)}, {"bareMetal": fleet(moved)})
    assert Field("Secret *-network-data.stringData.networkData.vlan", 10, 20) in fields(
        review, "BareMetalHost"
    )


def test_a_certificate_reads_as_its_subject_and_expiry_and_its_key_is_not_shown(repository):
    authority, keys = trustme.CA(), []

    def rancher(name):
        issued = authority.issue_cert("rancher.localhost", common_name=name)
        keys.append(issued.private_key_pem.bytes().decode())
        certificate, ca = (each.bytes().decode() for each in (issued.cert_chain_pems[0], authority.cert_pem))
        tls = {"source": "secret", "certificate": certificate, "key": SecretStr(keys[-1]), "ca": ca}
        return {"rancherVcluster": rancher_vcluster.settings(tls=tls)}

    review = reviewed(repository, rancher("old"), rancher("new"))
    [shown] = [each for each in fields(review, "Secret") if each.path == "stringData.tls.crt"]
    assert ("CN=old" in shown.old, "CN=new" in shown.new, ", expires 3000-" in shown.new) == (True,) * 3
    assert leaked([key.splitlines()[1] for key in keys], review.as_json()) == []


def test_one_edit_to_forty_hosts_is_one_line(repository):
    hosts = [host(f"n{number}") for number in range(40)]
    before = fleet(*hosts, hostDefaults={"image": IMAGE, "rootDeviceHints": HINTS})
    after = fleet(
        *hosts, hostDefaults={"image": OTHER_IMAGE, "rootDeviceHints": HINTS, "reimage": IMAGE["url"]}
    )
    text = markdown(reviewed(repository, {"bareMetal": before}, {"bareMetal": after}))
    assert text.count("consents") == 1


def test_a_host_that_another_instance_takes_over_is_not_said_to_be_deprovisioned(repository):
    a, b = host("a"), host("b", onRemove="deprovision", image=IMAGE, rootDeviceHints=HINTS)
    apart = {"bareMetal": [fleet(a, name="first"), fleet(b, name="second", mode="existing")]}
    removed = reviewed(repository, apart, {"bareMetal": [fleet(a, name="first")]})
    merged = reviewed(repository, apart, {"bareMetal": [fleet(a, b, name="first")]})
    said = [
        [each for each in review.at_least(Level.DESTRUCTIVE) if "deprovisioned" in each.effect]
        for review in (removed, merged)
    ]
    assert list(map(len, said)) == [1, 0]


def test_a_description_alone_is_no_edit():
    bare, shown, other = (
        pack([{"k": value, "n": n}])[0]
        for value, n in ((SecretStr("v"), 1), (Described("v", "it"), 1), (Described("v", "it"), 2))
    )
    assert (is_edited(bare, shown), is_edited(bare, other), is_edited(None, shown)) == (False, True, True)


ITEMS = st.lists(st.fixed_dictionaries({"name": st.sampled_from("abc"), "v": st.integers(0, 2)}), max_size=4)
DATA = st.dictionaries(st.sampled_from("xy"), st.one_of(st.integers(0, 2), ITEMS.filter(bool)))


@settings(derandomize=True, max_examples=300)
@given(DATA, DATA)
def test_whatever_differs_is_shown(old, new):
    assert bool(differences(old, new)) == (old != new)
