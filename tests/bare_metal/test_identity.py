"""One machine is recognised however its address is spelt, and addresses cannot change places."""

import random
import time
from ipaddress import IPv6Address

import pytest

from metalfleet.base.consequence import Level
from metalfleet.components.bare_metal.hosts.changes import HostSettings, fleet_consequences
from metalfleet.components.bare_metal.hosts.identity import Machines
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import Ref

SYSTEM = "/redfish/v1/Systems/System.Embedded.1"


def spelling(rng, number):
    """One of the addresses of the machine with that number."""
    six = IPv6Address(f"2001:db8::a:{number:x}")
    names = [
        [f"192.0.2.{number}", f"[::ffff:192.0.2.{number}]"],
        [f"[{six}]", f"[{six.exploded}]"],
        [f"bmc-{number}.example.com", f"bmc-{number}.example.com."],
    ][number % 3]
    web = ["redfish", "redfish-virtualmedia+https", "idrac-redfish", "ilo4"]
    scheme, port = rng.choice(
        [("", 623), ("ipmi://", 623), ("redfish+http://", 80), *((f"{each}://", 443) for each in web)]
    )
    paths = ["", "/", "/redfish/v1", "/redfish/v1/Systems/", SYSTEM, f"{SYSTEM}/", f"/{SYSTEM}"]
    address = scheme + rng.choice(["", "root@"]) + rng.choice(names) + rng.choice(["", f":{port}"])
    address += rng.choice(paths) if port != 623 else ""
    return rng.choice([str, str.upper, str.lower])(address)


def test_every_spelling_finds_its_own_machine_and_no_other():
    rng = random.Random(1)
    for _ in range(20):
        machines = Machines()
        for number in range(1, 60):
            machines.add(number, bmc=spelling(rng, number))
        for number in range(1, 90):
            address = spelling(rng, number)
            assert machines.with_bmc(address) == (number if number < 60 else None), address
            assert machines.with_bmc(address, besides=number) is None


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("redfish://192.0.2.1/redfish/v1/Systems/1", "redfish://192.0.2.1/redfish/v1/Systems/10"),
        ("ipmi://192.0.2.1:6230", "ipmi://192.0.2.1:6231"),
        ("redfish://192.0.2.1:8000", "redfish://192.0.2.1"),
        ("not an address", "nor this"),
    ],
)
def test_other_systems_and_ports_are_other_machines(one, other):
    machines = Machines()
    machines.add("one", bmc=one)
    assert (machines.with_bmc(one), machines.with_bmc(other)) == ("one", None)


def server(name, system):
    bmc = {"address": f"redfish://192.0.2.1/redfish/v1/Systems/{system}"}
    return HOST.new(name, "metal3", spec={"online": True, "bmc": bmc, "automatedCleaningMode": "disabled"})


def refused(before, after, *, live):
    old, new = ({name: server(name, system) for name, system in each.items()} for each in (before, after))
    changes = [
        MemberChange(
            name,
            [old[name]] if name in old else [],
            [new[name]] if name in new else [],
            live={Ref.of(old[name]): old[name]} if live and name in old else {},
        )
        for name in old | new
        if old.get(name) != new.get(name)
    ]
    existing = (lambda: [*old.values()]) if live else None
    found = fleet_consequences(Change(HostSettings(), HostSettings(), changes, len(old)), existing)
    return {each.subject for each in found if each.level is Level.REFUSED}


@pytest.mark.parametrize("live", [True, False])
def test_a_host_is_refused_exactly_when_it_takes_an_address_that_another_has(live):
    rng = random.Random(2)
    for _ in range(200):
        before = dict(zip(rng.sample("abcdef", 5), rng.sample(range(9), 5), strict=True))
        after = dict(zip(rng.sample("abcdef", 5), rng.sample(range(9), 5), strict=True))
        takers = {
            name for name, system in after.items() if system != before.get(name) and system in before.values()
        }
        assert refused(before, after, live=live) == takers


def test_thousands_of_systems_behind_one_bmc_take_linear_time():
    def seconds(count):
        before = {f"n{number}": number for number in range(count)}
        started = time.process_time()
        assert (
            len(refused(before, {name: number + 1 for name, number in before.items()}, live=True))
            == count - 1
        )
        return time.process_time() - started

    assert seconds(4000) < 24 * seconds(500)
