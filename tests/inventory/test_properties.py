import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from metalfleet.components.bare_metal.hosts.bmc import endpoint, with_scheme
from metalfleet.components.bare_metal.hosts.macs import mac_address
from metalfleet.components.bare_metal.inventory.syntax import parse_yaml, typed
from metalfleet.components.bare_metal.inventory.write import as_csv, as_yaml
from metalfleet.components.common.fields import leaves

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
text = st.text("ab01 ,;\t\"'#=:-@\\é\n", min_size=1, max_size=8).filter(lambda each: each == each.strip())
values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 10**12) | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=6,
)


@seeded
@given(st.binary(min_size=6, max_size=6), st.sampled_from(":-. "), st.sampled_from([1, 2, 6]), st.booleans())
def test_every_spelling_of_a_mac_is_the_same_address(mac, separator, group, upper):
    written = mac.hex(separator, group)
    assert mac_address(written.upper() if upper else written) == mac.hex(":")


@seeded
@given(st.ip_addresses(), st.integers(1024, 65535))
def test_any_ip_address_can_be_a_bmc(address, port):
    found = endpoint(with_scheme(address.exploded, "redfish", str(port)))
    assert (found.host, found.port) == (str(address), port)


@seeded
@given(values, st.booleans())
def test_yaml_reads_back_what_was_dumped(value, flow):
    assert typed(parse_yaml(yaml.safe_dump([value, value], default_flow_style=flow))) == [[value, value]]


@seeded
@given(text, text, text, st.sampled_from([(as_csv, "h.csv"), (as_yaml, "h.yaml")]))
def test_text_survives_our_own_formats(load, password, description, serial, form):
    host = {
        "name": "n1",
        "bmc": {"address": "ipmi://bmc", "password": password},
        "description": description,
        "rootDeviceHints": {"serialNumber": serial},
    }
    (read,) = load(form[0]([host]), form[1]).hosts
    assert read.bmc.password.get_secret_value() == password
    assert (read.description, read.root_device_hints.serial_number) == (description, serial)


def attempt(load, content, name):
    """Either hosts or a worded error; anything else fails the test."""
    options = {"bmcScheme": "redfish-virtualmedia", "namePrefix": "n"}
    try:
        assert load(content, name, inventory=options).hosts
    except ValidationError as error:
        for details in error.errors():
            assert details["loc"]
            assert name in details["msg"]
            assert "example-password" not in details["msg"]


@pytest.mark.parametrize(
    "name",
    ["hosts.yaml", "instackenv.json", "ironic-nodes.json", "install-config.yaml", "baremetalhosts.yaml"],
)
@seeded
@given(data=st.data(), value=values)
def test_any_value_in_any_place_is_read_or_refused(load, examples, name, data, value):
    documents = parse_yaml((examples / name).read_text())
    path = data.draw(st.sampled_from([path for path, _ in leaves(documents)]))
    *parents, last = path[: data.draw(st.integers(1, len(path)))]
    holder = documents
    for key in parents:
        holder = holder[key]
    holder[last] = value
    attempt(load, "\n---\n".join(map(json.dumps, documents)), name)


@pytest.mark.parametrize("name", ["hosts.csv", "hardware.csv", "netbox-devices.csv", "baremetalhosts.yaml"])
@seeded
@given(data=st.data(), slip=st.just("") | text)
def test_any_slip_of_the_hand_is_read_or_refused(load, examples, name, data, slip):
    content = (examples / name).read_text()
    start = data.draw(st.integers(0, len(content)))
    attempt(load, content[:start] + slip + content[start + data.draw(st.integers(0, 12)) :], name)
