"""The Hub and the Spokes, with what each needs beside it."""

from typing import Any

from metalfleet.components.ocm_fleet import eks, pins
from metalfleet.components.ocm_fleet.args import OcmFleetArgs
from metalfleet.components.ocm_fleet.fields import gate_text, given
from metalfleet.components.ocm_fleet.hub.args import AddOnConfig, HubArgs
from metalfleet.components.ocm_fleet.kinds import AGENT, HUB, SERVER, SPOKE
from metalfleet.components.ocm_fleet.spokes.resolved import Spoke
from metalfleet.kube.objects import CONFIG_MAP, NAMESPACE, SECRET, Object, merge, without_none


def hub_objects(args: OcmFleetArgs) -> list[Object]:
    """In the order of creation: the webhook wants each add-on's ConfigMap for as long as the Hub lists it."""
    hub = args.hub
    manager = {
        "source": without_none({"bundleVersion": args.tag, "registry": args.registry}),
        "featureGates": gate_text(hub.feature_gates),
        "resources": hub.resources.spec(),
        **hub.to_dict("use_bootstrap_token", "values"),
    }
    spec = {
        "kubeconfig": {"inCluster": True},
        "clusterManager": given(manager),
        "hubAddOns": [each.spec() for each in hub.hub_add_ons],
        "addOnConfigs": _add_on_configs(hub),
        **hub.to_dict("api_server", "ca", "registration_auth", "timeout", "log_verbosity"),
    }
    declared = HUB.new(hub.name, hub.namespace, spec=given(spec))
    return [
        NAMESPACE.new(hub.namespace),
        *(_manifests(config, hub.namespace) for config in hub.add_on_configs),
        pins.by_name(declared) if args.pinned_images else declared,
    ]


def _add_on_configs(hub: HubArgs) -> list[Object]:
    """A later version has to overwrite the ClusterManagementAddOn, or no spoke moves to it."""
    names = [config.name for config in hub.add_on_configs]
    return [
        config.to_dict("name", "version", "cluster_role_binding", "hub_registration")
        | {"overwrite": config.name in names[:index]}
        for index, config in enumerate(hub.add_on_configs)
    ]


def _manifests(config: AddOnConfig, namespace: str) -> Object:
    data = without_none({"manifestsRaw": config.manifests, "manifestsURL": config.manifests_url})
    return CONFIG_MAP.new(f"fleet-addon-{config.name}-{config.version}", namespace, data=data)


def spoke_objects(
    args: OcmFleetArgs, spoke: Spoke, kubeconfig: Any = None, server: Any = None
) -> list[Object]:
    """`kubeconfig` and `server` are the parts of a `SpokeKubeconfig`, or Outputs of them. hub-as-spoke has neither."""
    settings, secret = spoke.settings, spoke.secret or f"{spoke.name}-kubeconfig"
    agent = [{"configName": AGENT}] if args.has_agents and not spoke.is_hub else []
    # With `purgeKubeconfigSecret`, the controller would delete our Secret on every pass.
    cleanup = settings.cleanup_config.to_dict() | ({} if spoke.secret else {"purgeKubeconfigSecret": False})
    if spoke.is_hub:
        # Purging deletes namespace `open-cluster-management`, where the hub's operator runs too.
        cleanup["purgeKlusterletOperator"] = False
    # `timeout` and `logVerbosity` are left out, as the controller copies them from the Hub.
    spec = {
        "hubRef": args.hub.to_dict("name", "namespace"),
        "kubeconfig": {"inCluster": True} if spoke.is_hub else {"secretReference": {"name": secret}},
        "cleanupConfig": cleanup,
        "clusterARN": spoke.arn,
        "klusterlet": _klusterlet(args, spoke),
        "addOns": [*agent, *(given(each.to_dict()) for each in settings.add_ons)],
        **settings.to_dict("proxy_url", "proxy_ca", "sync_labels"),
    }
    login = SECRET.new(secret, spoke.namespace, stringData={"kubeconfig": kubeconfig})
    return [
        NAMESPACE.new(spoke.namespace),
        *([] if spoke.is_hub or spoke.secret else [login]),
        SPOKE.new(
            spoke.name,
            spoke.namespace,
            annotations=without_none({SERVER: None if spoke.secret else server}),
            spec=given(spec),
        ),
    ]


def _klusterlet(args: OcmFleetArgs, spoke: Spoke) -> Object:
    klusterlet, hub_arn = spoke.settings.klusterlet, args.hub.registration_auth.hub_cluster_arn
    identity = eks.identity_annotations(hub_arn, spoke.arn) if hub_arn and spoke.arn else {}
    # Every spoke is given `hub.ca`, which may be a proxy's and fit only `apiServer`.
    inside = spoke.is_hub and not (args.hub.ca and args.hub.api_server)
    return given(
        {
            "forceInternalEndpointLookup": inside,
            **klusterlet.to_dict(),
            "featureGates": gate_text(klusterlet.feature_gates),
            "resources": klusterlet.resources.spec(),
            "annotations": klusterlet.annotations | identity,
            "values": merge(pins.klusterlet_values(args.pinned_images), klusterlet.to_dict()["values"]),
        }
    )
