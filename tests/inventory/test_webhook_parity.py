"""The situations that the operator's webhook tests on creation (v0.13.2), as far as a Host can express them.

A Host has no annotations and no references to Secrets, so those situations cannot arise. The webhook takes
a host with no BMC at all; here every case has one.
"""

import pytest

from metalfleet.components.bare_metal.hosts.args import Host

MAC = {"bootMACAddress": "52:54:00:00:00:01"}
DIGEST = "ab" * 32
REDFISH, IPMI, LIBVIRT = "redfish://bmc.example.org", "ipmi://192.0.2.1", "libvirt://192.0.2.1"
IDRAC = "idrac-virtualmedia+https://192.0.2.1/redfish/v1/Systems/System.Embedded.1"
URL = "https://images.example.org/os.raw"


def host(address=IPMI, **fields):
    bmc = {"address": address, "username": "u", "password": "p"}
    return {"name": "n1", "state": "new", "bmc": bmc, **fields}


def hardware(**volume):
    return {"cleaning": True, "raid": {"hardwareRAIDVolumes": [{"level": "1", **volume}]}}


def software(*levels):
    return {"cleaning": True, "raid": {"softwareRAIDVolumes": [{"level": level} for level in levels]}}


def image(**fields):
    return {"image": fields, "rootDeviceHints": {"wwn": "0x1"}}


def device(name):
    return {"rootDeviceHints": {"deviceName": name}}


BOTH_RAIDS = {"cleaning": True, "raid": hardware()["raid"] | software("1")["raid"]}
UNINSPECTED = {"spec": {"inspectionMode": "disabled"}}

BOTH_ACCEPT = {
    "the least that a host needs": host(),
    "a running server": host(state="running", **MAC),
    "redfish with a MAC": host(REDFISH, **MAC),
    "hardware RAID over redfish": host(REDFISH, **MAC, **hardware()),
    "libvirt with a MAC of zeros": host(LIBVIRT, bootMACAddress="00:00:00:00:00:00"),
    "virtual media without a MAC": host(IDRAC),
    "virtual media, uninspected, with a MAC": host(IDRAC, **MAC, **UNINSPECTED),
    "virtual media, inspected, without a MAC": host(
        "redfish-virtualmedia+https://192.0.2.1/redfish/v1/Systems/1", spec={"inspectionMode": "agent"}
    ),
    "secure boot over redfish": host(REDFISH, **MAC, bootMode="UEFISecureBoot"),
    "a dotted BMC name with a port": host("ipmi://bmc-7.example.org:6223"),
    "a one-word BMC name": host("ipmi://bmc"),
    "an IPv6 BMC with a port": host("ipmi://[fe80::1:2:3:4]:6233"),
    "a bare host and port": host("192.0.2.1:623"),
    "a device by name": host(**device("/dev/sda")),
    "a device by path": host(**device("/dev/disk/by-path/pci-0000:3b:00.0-scsi-0:2:0:0")),
    "an image with a digest": host(**image(url=URL, checksum=DIGEST)),
    "a live ISO without one": host(image={"url": URL, "format": "live-iso"}),
    "an OCI image without one": host(**image(url="oci://registry.example.org/os:1")),
    "never powered off, and on": host(disablePowerOff=True, online=True),
}
BOTH_REFUSE = {
    "a tilde in the name": (host(name="n1~"), "name"),
    "a UUID for a name": (host(name="11111111-2222-4333-8444-555555555555"), "name"),
    "both kinds of RAID": (host(REDFISH, **MAC, **BOTH_RAIDS), "raid.softwareRAIDVolumes"),
    "an unknown scheme without slashes": (host("other:192.0.2.1"), "bmc.address"),
    "a misspelt scheme without slashes": (host("ipm:bmc.example.org:6223"), "bmc.address"),
    "a retired scheme": (host("ilo4://192.0.2.1"), "bmc.address"),
    "a web address": (host("https://192.0.2.1"), "bmc.address"),
    "hardware RAID over IPMI": (host(**hardware()), "raid.hardwareRAIDVolumes"),
    "firmware settings": (host(spec={"firmware": {"virtualizationEnabled": True}}), "spec.firmware"),
    "libvirt without a MAC": (host(LIBVIRT), "bootMACAddress"),
    "virtual media, uninspected, without a MAC": (host(IDRAC, **UNINSPECTED), "bootMACAddress"),
    "secure boot over libvirt": (host(LIBVIRT, **MAC, bootMode="UEFISecureBoot"), "bootMode"),
    "a MAC of five bytes": (host(REDFISH, bootMACAddress="52:54:00:00:00"), "bootMACAddress"),
    "disks without a controller": (
        host(REDFISH, **MAC, **hardware(physicalDisks=["a", "b"])),
        "raid.hardwareRAIDVolumes[0].controller",
    ),
    "a count that is not the disks'": (
        host(REDFISH, **MAC, **hardware(controller="c", physicalDisks=["a", "b"], numberOfPhysicalDisks=3)),
        "raid.hardwareRAIDVolumes[0].numberOfPhysicalDisks",
    ),
    "a BMC name that starts with a dash": (host("ipmi://-bmc.example.org"), "bmc.address"),
    "a plus in a BMC name": (host("ipmi://bmc+1.example.org"), "bmc.address"),
    "an underscore in a BMC name": (host("ipmi://bmc_1"), "bmc.address"),
    "brackets around an at sign": (host("[@]bmc.example.org"), "bmc.address"),
    "a letter that IPv6 lacks": (host("ipmi://[fe80::1:x]:6223"), "bmc.address"),
    "a device by UUID": (host(**device("/dev/disk/by-uuid/1234")), "rootDeviceHints.deviceName"),
    "a device outside /dev": (host(**device("sda")), "rootDeviceHints.deviceName"),
    "an image URL that is a word": (host(**image(url="os", checksum=DIGEST)), "image.url"),
    "an image without a URL": (host(**image(checksum=DIGEST)), "image.url"),
    "an image without a checksum": (host(**image(url=URL)), "image.checksum"),
    "an unknown checksum type": (
        host(**image(url=URL, checksum=DIGEST, checksumType="crc")),
        "image.checksumType",
    ),
    "never powered off, yet off": (host(disablePowerOff=True, online=False), "online"),
    "an unknown inspection mode": (host(spec={"inspectionMode": "fast"}), "spec.inspectionMode"),
}
ONLY_WE_REFUSE = {
    "a name that the API server refuses": (host(name="Rack_1"), "name"),
    "a login in the BMC address": (host("ipmi://root:pw@192.0.2.1"), "bmc.address"),
    "a mistyped IP address": (host("ipmi://192.0.2.256"), "bmc.address"),
    "a scheme without slashes": (host("ipmi:192.0.2.1"), "bmc.address"),
    "a running server without a MAC": (host(state="running"), "bootMACAddress"),
    "RAID without consent": (host(raid={"hardwareRAIDVolumes": []}), "raid"),
    "RAID without a level": (
        host(REDFISH, **MAC, cleaning=True, raid={"hardwareRAIDVolumes": [{}]}),
        "raid.hardwareRAIDVolumes[0].level",
    ),
    "software RAID that cannot boot": (host(**software("0")), "raid.softwareRAIDVolumes[0].level"),
    "three software volumes": (host(**software("1", "0", "0")), "raid.softwareRAIDVolumes"),
    "an image without hints": (host(image={"url": URL, "checksum": DIGEST}), "rootDeviceHints"),
    "an image with a hint that picks nothing": (
        host(image={"url": URL, "checksum": DIGEST}, rootDeviceHints={"minSizeGigabytes": 0}),
        "rootDeviceHints",
    ),
    "half a digest": (host(**image(url=URL, checksum=DIGEST[:40])), "image.checksum"),
    "a reference to a Secret": (host(spec={"metaData": {"name": "m"}}), "spec.metaData"),
    "RAID through the spec": (host(spec={"raid": {"hardwareRAIDVolumes": []}}), "spec.raid"),
}
REFUSED = BOTH_REFUSE | ONLY_WE_REFUSE


@pytest.mark.parametrize("case", BOTH_ACCEPT)
def test_accepts(case):
    assert Host.model_validate(BOTH_ACCEPT[case]).bmc.address == BOTH_ACCEPT[case]["bmc"]["address"]


@pytest.mark.parametrize("case", REFUSED)
def test_refuses_for_that_reason_alone(case, mistakes):
    written, path = REFUSED[case]
    assert [line.partition(": ")[0] for line in mistakes(Host.model_validate, written)] == [path]
