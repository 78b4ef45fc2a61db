"""Puts together what was found on each cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from metalfleet.base.errors import Failure
from metalfleet.components.rancher import harvester as harvesters
from metalfleet.components.rancher.kinds import LOCAL
from metalfleet.kube.client.connection import client, uid_of
from metalfleet.kube.client.read_only import ReadOnlyApi
from metalfleet.stacks.discovery import harvester, hosts, ocm, rancher
from metalfleet.stacks.discovery.survey import Data, Remark, Survey, filled


@dataclass
class Estate:
    components: dict[str, list[Data]] = field(default_factory=dict)
    """By the stack file's key. A `bareMetal` has its hosts in place."""
    left: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)

    def add(self, key: str, name: str, cluster: str, settings: Data) -> None:
        self.components.setdefault(key, []).append({"name": name, "cluster": cluster, **settings})


def discover(clusters: Mapping[str, Data], *, with_changes: bool = False) -> Estate:
    """Its clients cannot write.

    :param clusters: By name, the `kubeconfig` and `context` of each.
    """
    surveys = {name: Survey(name, ReadOnlyApi(client(each)), with_changes) for name, each in clusters.items()}
    seen: dict[str, str] = {}
    for name, survey in surveys.items():
        try:
            other = seen.setdefault(uid_of(survey.api), name)
        except Failure as failure:
            raise Failure(f"cluster {name}: {failure}") from None
        if other != name:
            raise Failure(f"{other} and {name} are the same cluster; name it once")
    estate = Estate()
    unmanaged = {name: each for name, each in surveys.items() if harvesters.is_harvester(each.api)}
    for name, survey in surveys.items():
        for namespace, found in hosts.hosts_by_namespace(survey).items():
            settings = {
                "mode": "existing",
                "namespace": namespace,
                "hostDefaults": {"adopt": True},
                "hosts": found,
            }
            estate.add("bareMetal", f"{name}-{namespace}", name, settings)
        hosts.leave_cluster_api(survey)
        if rancher.runs_rancher(survey):
            _rancher(estate, survey, surveys, unmanaged)
        if fleet := ocm.fleet(survey):
            estate.add("ocmFleet", f"{name}-ocm", name, fleet)
    for survey in unmanaged.values():
        survey.leave(
            "Harvester",
            "no Rancher among these clusters has imported it under this name, and `harvesterMcm` needs one; "
            "name the Rancher's cluster too, and call the Harvester as Rancher does",
        )
    estate.left = [each for survey in surveys.values() for each in survey.left]
    estate.notes = [each for survey in surveys.values() for each in survey.notes]
    return estate


def _rancher(
    estate: Estate, manager: Survey, given: Mapping[str, Survey], unmanaged: dict[str, Survey]
) -> None:
    """:param unmanaged: The Harvesters that have no manager yet. Those of this Rancher are taken out."""
    records, ids = rancher.records(manager), set[str]()
    for name in [
        name for name, each in unmanaged.items() if name in records and rancher.is_managed_by(each, manager)
    ]:
        host, record = unmanaged.pop(name), records.pop(name)
        if not rancher.adopts_import(manager, record):
            continue
        settings = harvester.prerequisites(host)
        guests = {each: records.pop(each) for each in harvester.guests_of(host, records)}
        for each in guests.keys() & given.keys():
            raise Failure(
                f"{each} is a guest of {name}, and the stack reaches it through Rancher; leave it out"
            )
        adopted = [*harvester.adopted_guests(manager, guests, settings)]
        reached: dict[str, tuple[str, Survey | None]] = {each["id"]: (each["name"], None) for each in adopted}
        reached[rancher.id_of(record)] = name, host
        ids |= reached.keys()
        tenants = filled({"projects": [*rancher.projects(manager, reached)]})
        own = {
            "manager": manager.name,
            "importedAs": rancher.id_of(record),
            "uiExtension": {"existing": True},
        }
        estate.add("harvesterMcm", f"{name}-mcm", name, own | settings | filled({"adoptedGuests": adopted}))
        estate.components["harvesterMcm"][-1] |= {"content": {"adopt": True, **tenants}} if tenants else {}
    imports = [*rancher.imports(manager, records, given)]
    reached = {
        each["id"]: (each["cluster"], given[each["cluster"]]) for each in imports if "manual" not in each
    }
    reached[LOCAL] = LOCAL, manager
    content = rancher.content(manager) | filled(
        {"imports": imports, "projects": [*rancher.projects(manager, reached)]}
    )
    rancher.leave_other_projects(manager, ids | reached.keys())
    estate.add(
        "rancher",
        f"{manager.name}-rancher",
        manager.name,
        {"existing": True, "content": {"adopt": True, **content}},
    )
