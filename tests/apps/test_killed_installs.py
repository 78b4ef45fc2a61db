"""A first install that is killed, of which Pulumi saves nothing, and whose edit is then reverted."""

from unittest import mock

import pytest

from metalfleet.kube.apply import helm
from metalfleet.kube.apply.set_update import SetUpdate
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, VOLUME_CLAIM
from support.apps import banner, stock, web
from support.settings import on


class KilledError(Exception):
    pass


@pytest.fixture
def config(sandbox, cluster):
    stock(sandbox)
    return lambda *workloads: on(sandbox, a=cluster) | {"apps": {"workloads": [*workloads]}}


@pytest.mark.parametrize("others", [0, 1])
def test_a_release_goes_and_its_volume_stays(direct, config, cluster, unique, capfd, others):
    staying, run = [banner(unique)] * others, helm.run

    def killed(*arguments, **options):
        run(*arguments, **options)
        raise KilledError

    with mock.patch.object(helm, "run", killed), pytest.raises(KilledError):
        direct.up(config(*staying, web(unique, values={"data": bool(others)})))
    history(cluster.api, unique, "web")[-1].rewrite(cluster.api, {"info": {"status": "pending-install"}})
    direct.up(config(*staying))
    assert (history(cluster.api, unique, "web"), cluster.api.get(DEPLOYMENT.ref("web", unique))) == ([], None)
    if others:
        assert f"{unique}/web: is uninstalled" in capfd.readouterr().err
        assert "deletionTimestamp" not in cluster.api.get(VOLUME_CLAIM.ref("data", unique))["metadata"]
    assert direct.up(config(*staying)) == {}


def test_a_manifest_goes(direct, config, cluster, unique):
    staying = banner(unique, name="staying")
    direct.up(config(staying))
    with mock.patch.object(SetUpdate, "finish", side_effect=KilledError), pytest.raises(KilledError):
        direct.up(config(staying, banner(unique)))
    assert cluster.api.get(CONFIG_MAP.ref("banner", unique))
    direct.up(config(staying))
    found = [bool(cluster.api.get(CONFIG_MAP.ref(name, unique))) for name in ("staying", "banner")]
    assert found == [True, False]
