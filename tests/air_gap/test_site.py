"""One bundle, made and loaded, and then each component from it alone, with upstream switched off."""

import base64
import gzip
import io
import json
import subprocess
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest

from metalfleet.base.errors import Failure
from metalfleet.catalog import artifacts, tools
from metalfleet.catalog.bundle import Bundle
from metalfleet.catalog.images import images_in_yaml
from metalfleet.catalog.programs import CLUSTERCTL
from metalfleet.components.bare_metal.kinds import OPERATOR, OUR_IRONIC
from metalfleet.components.cluster_api import kinds
from metalfleet.components.ocm_fleet.kinds import HUB, SPOKE
from metalfleet.components.rancher_vcluster.kinds import ADDON, RELEASE
from metalfleet.kube.apply.registry import PULL_SECRET
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, SECRET, SERVICE_ACCOUNT, dig, secret_text
from metalfleet.sandbox.processes import free_port
from support import air_gap, harvester_mcm, ocm_fleet, rancher_vcluster, self_managed_rancher
from support.air_gap import CA, PASSWORD, USER, command
from support.bare_metal import fleet, host
from support.settings import on

APP = {"name": "app", "namespace": "apps", "manifest": [harvester_mcm.deployment()]}
CHART = {"name": "shop", "repository": "oci://ghcr.io/acme/charts", "version": "1.0.0"}


def components(registry, node):
    shop = {
        "name": "shop",
        "namespace": "shop",
        "chart": CHART,
        "values": {"image": f"{registry}/acme/shop:1"},
    }
    docker = {"machine": {"image": node}}
    return {
        "bareMetal": fleet(host("n")),
        **ocm_fleet.fleet(ocm_fleet.spoke("a"), registryLogin="nodes", timeoutSeconds=300),
        "rancherVcluster": rancher_vcluster.settings(
            cluster="harvester", route="addon", harvesterVersion="1.8", port=free_port()
        ),
        "harvesterMcm": harvester_mcm.settings(harvester_mcm.guest(), manager=RELEASE, workloads=[APP, shop]),
        **self_managed_rancher.config(
            infrastructure=docker, bootstrap={"image": node}, controlPlane={"replicas": 1}
        ),
    }


@pytest.fixture(scope="module")
def site(sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "ca.pem").write_text(CA)
    with ExitStack() as running:
        registry = running.enter_context(air_gap.guarded(running.enter_context(air_gap.registry())))
        files = running.enter_context(
            air_gap.Server(partial(SimpleHTTPRequestHandler, directory=folder / "bundle"))
        )
        keys = air_gap.mirror(
            registry.host,
            bundle=str(folder / "bundle"),
            bundleUrl=f"http://{files.host}",
            inside=["example.com", "invalid"],
        )
        with air_gap.machine(folder / "cache") as patch:
            with air_gap.Web() as web, air_gap.registry() as images:
                # kind's node is pinned by digest, which no stand-in can have.
                node = (
                    f"kindest/node:v1.35.5@{air_gap.push_image(f'{images}/docker.io/kindest/node:v1.35.5')}"
                )
                settings = components(registry.host, node)
                clusters = {name: {"kubeconfig": name} for name in ("mgmt", "harvester")}
                file = air_gap.stack_file(folder, {**keys, **settings, "clusters": clusters})
                air_gap.stock(web, images, file, folder / "scratch")
                assert (
                    command("bundle", "create", file, f"--files-from={web.url}", f"--images-from={images}")
                    == 0
                )
            assert command("bundle", "verify", file) == 0
            patch.setattr("sys.stdin", io.StringIO(f"wrong\n{PASSWORD}\n"))
            assert [command("bundle", "load", file, "--username", USER) for _ in range(2)] == [1, 0]

        def config(*names, **clusters):
            return {**on(sandbox, **clusters), **keys, **{name: settings[name] for name in names}}

        def pulls(image, login):
            """As a node would, with the CA and a pull Secret's text."""
            assert image.startswith(f"{registry.host}/")
            (folder / "config.json").write_text(login)
            return air_gap.crane(
                "validate", "--remote", image, SSL_CERT_FILE=str(folder / "ca.pem"), DOCKER_CONFIG=str(folder)
            )

        yield SimpleNamespace(
            config=config,
            pulls=pulls,
            registry=registry.host,
            bundle=Bundle(folder / "bundle"),
            url=keys["bundleUrl"],
        )


def login(api, namespace, holder):
    """The pull Secret that a pod, an account or a chart's values name."""
    return secret_text(
        api.get(SECRET.ref(holder["imagePullSecrets"][0]["name"], namespace)), ".dockerconfigjson"
    )


def values(api, namespace, release):
    return history(api, namespace, release)[-1].content()["config"]


def pod_pulls(site, api, ref):
    pod = api.get(ref)["spec"]["template"]["spec"]
    return site.pulls(pod["containers"][0]["image"], login(api, ref.namespace, pod))


def fetched(url):
    return subprocess.check_output(["curl", "-fsS", "--noproxy", "*", url])


@pytest.mark.long
def test_bare_metal_through_the_pulumi_cli(site, cluster, new_project):
    project, config, api = new_project(), site.config("bareMetal", mgmt=cluster), cluster.api
    outside = fleet(operator={"env": {"DEPLOY_ISO_URL": "https://example.org/a.iso"}})
    assert "https://example.org/a.iso is outside" in project.up({**config, "bareMetal": outside}, fails=True)
    chart = site.bundle.path(artifacts.CERT_MANAGER.bundle_path)
    whole = chart.read_bytes()
    chart.write_bytes(whole + b"\0")
    try:
        assert f"{chart.name} was altered" in project.up(config, fails=True)
    finally:
        chart.write_bytes(whole)
    assert api.list(DEPLOYMENT) == []

    assert PASSWORD not in project.up() + project.state()
    assert pod_pulls(site, api, OPERATOR)
    account = login(api, OUR_IRONIC.namespace, api.get(SERVICE_ACCOUNT.ref("default", OUR_IRONIC.namespace)))
    assert len([site.pulls(image, account) for image in api.get(OUR_IRONIC)["spec"]["images"].values()]) == 3
    [base] = [
        each["data"]["IPA_BASEURI"] for each in api.list(CONFIG_MAP) if "IPA_BASEURI" in each.get("data", {})
    ]
    assert fetched(f"{base}/ipa-centos9-master.tar.gz")
    given = values(api, "cert-manager", "cert-manager")
    solver = f"{given['acmesolver']['image']['repository']}:{artifacts.CERT_MANAGER.version}"
    assert site.pulls(solver, login(api, "cert-manager", given["global"]))
    assert project.changes() == []
    project.destroy()
    assert [each for each in api.list(SECRET) if each["metadata"]["name"] == PULL_SECRET] == []


def test_ocm_fleet(site, cluster, direct):
    direct.up(site.config("ocmFleet", mgmt=cluster))
    given = values(cluster.api, "fleetconfig-system", "fleetconfig-controller")
    controller = f"{given['image']['repository']}:v{artifacts.FLEETCONFIG_CONTROLLER.version}"
    assert site.pulls(controller, login(cluster.api, "fleetconfig-system", given))
    manager = cluster.api.get(HUB.ref("hub", "ocm-hub"))["spec"]["clusterManager"]
    assert list(manager["values"]["images"]) == ["overrides"]
    for image in manager["values"]["images"]["overrides"].values():
        assert site.pulls(image, login(cluster.api, "fleetconfig-system", given))
    assert [each["status"]["phase"] for kind in (HUB, SPOKE) for each in cluster.api.list(kind)] == [
        "Running"
    ] * 2


def test_rancher_vcluster_and_harvester_mcm(site, sandbox, start_cluster, direct, tmp_path):
    harvester = start_cluster("harvester")
    config = site.config("rancherVcluster", "harvesterMcm", harvester=harvester)
    direct.up(config)
    api, inner = harvester.api, rancher_vcluster.virtual_cluster(sandbox, harvester)
    addon = api.get(ADDON.ref(RELEASE, RELEASE))["spec"]
    pull = [
        tools.find("helm"),
        "pull",
        addon["chart"],
        f"--repo={addon['repo']}",
        f"--version={addon['version']}",
    ]
    subprocess.run(pull, cwd=tmp_path, check=True)
    advanced = values(api, RELEASE, RELEASE)["controlPlane"]["advanced"]
    for account in ("serviceAccount", "workloadServiceAccount"):
        for image in ("coredns/coredns:1.14.1", "library/alpine:3.20"):
            assert site.pulls(
                f"{advanced['defaultImageRegistry']}/{image}", login(api, RELEASE, advanced[account])
            )
    rancher = values(inner.api, "cattle-system", "rancher")
    assert site.pulls(
        f"{rancher['systemDefaultRegistry']}/rancher/of-rancher-images:1",
        login(inner.api, "cattle-system", rancher),
    )
    assert fetched(values(inner.api, "cattle-ui-plugin-system", "harvester")["plugin"]["compressedEndpoint"])

    assert pod_pulls(site, api, DEPLOYMENT.ref("app", "apps"))
    assert site.pulls(
        f"{site.registry}/acme/shop:1", login(api, "shop", {"imagePullSecrets": [{"name": PULL_SECRET}]})
    )
    guest = harvester_mcm.provisioning_cluster(inner, "web")["spec"]["rkeConfig"]
    trust = guest["registries"]["configs"][guest["machineGlobalConfig"]["system-default-registry"]]
    assert base64.b64decode(trust["caBundle"]).decode() == CA
    assert (
        secret_text(inner.api.get(SECRET.ref(trust["authConfigSecretName"], "fleet-default")), "password")
        == PASSWORD
    )

    unpointed = {
        **config["harvesterMcm"],
        "workloads": [APP, {"name": "shop", "namespace": "shop", "chart": CHART}],
    }
    with pytest.raises(Failure, match=r"ghcr\.io/acme/shop:1 is outside the air gap"):
        direct.preview({**config, "harvesterMcm": unpointed})


@pytest.mark.long
def test_self_managed_rancher_from_kind_to_docker(site, sandbox, start_cluster, direct, tmp_path):
    tools.install([CLUSTERCTL])
    direct.up(site.config("selfManagedRancher"))
    [final] = self_managed_rancher.named(sandbox, "capi-")
    api, namespace = final.api, self_managed_rancher.NAMESPACE
    [spec] = [each["spec"] for each in api.list(kinds.CONTROL_PLANE, namespace)]
    assert spec["agentConfig"]["airGapped"]
    node = spec["privateRegistriesConfig"]["configs"][spec["agentConfig"]["systemDefaultRegistry"]]
    secret = api.get(SECRET.ref(node["authSecret"]["name"], namespace))
    assert secret_text(secret, "ca.crt") == CA
    account = json.dumps(
        {"auths": {site.registry: {key: secret_text(secret, key) for key in ("username", "password")}}}
    )
    [template] = api.list(
        kinds.Kind("infrastructure.cluster.x-k8s.io/v1beta2", "DevMachineTemplate"), namespace
    )
    assert site.pulls(dig(template, "spec", "template", "spec", "backend", "docker", "customImage"), account)
    assert site.pulls(f"{site.registry}/rancher/of-rke2-images:1", account)

    # What a node runs as it starts, in a folder of its own.
    script = "\n".join(spec["preRKE2Commands"]).replace(" /opt/", f" {tmp_path}/")
    start = partial(subprocess.run, ["sh", "-c", script], capture_output=True, env={"PATH": "/usr/bin:/bin"})
    assert start().returncode == 0
    assert (tmp_path / "rke2-artifacts/rke2.linux-amd64.tar.gz").exists()
    next(site.bundle.folder.rglob("install.sh")).write_text("altered on the server")
    assert start().returncode == 1

    for provider in (each for each in api.list(kinds.CAPI_PROVIDER) if each["spec"]["type"] != "core"):
        where, wanted = provider["metadata"]["namespace"], provider["spec"]
        labels = wanted["fetchConfig"]["selector"]["matchLabels"] | {
            "provider.cluster.x-k8s.io/version": wanted["version"]
        }
        [preloaded] = api.list(
            CONFIG_MAP, where, labels=",".join(f"{key}={value}" for key, value in labels.items())
        )
        components = gzip.decompress(base64.b64decode(preloaded["binaryData"]["components"])).decode()
        [image] = images_in_yaml(components)
        assert site.pulls(str(image), login(api, where, wanted["deployment"]))
        assert "${NAMESPACE:=capi}" in components
        assert "kind: Metadata" in preloaded["data"]["metadata"]
