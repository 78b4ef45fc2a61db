"""A preview asks all its sites at once, and each only once."""

import threading
from collections import Counter

from metalfleet.sandbox.played_site import PlayedSite

PROGRAM = """
from pathlib import Path
from metalfleet.kube import Cluster
from metalfleet.kube.objects import CONFIG_MAP

for name in "abc":
    site = Cluster(name, kubeconfig=f"{name}.yaml", site=True)
    site.objects(name, [CONFIG_MAP.new("one", "default", data={"v": Path("value").read_text()})], parent=site)
"""


class Watched(PlayedSite):
    together = None

    def answer(self, method, path, body):
        if self.together and "/secrets/metalfleet." in path:
            self.asked[path] += 1
            self.together.wait()
        return super().answer(method, path, body)


def test_a_preview_asks_every_site_at_once_and_the_up_after_it_asks_afresh(new_project):
    project = new_project(program=PROGRAM)
    sites = [Watched(name, None, project.folder) for name in "abc"]
    try:
        (project.folder / "value").write_text("1")
        project.up()
        Watched.together, Watched.asked = threading.Barrier(3, timeout=20), Counter()
        assert project.changes() == []
        assert (Watched.together.broken, [*Watched.asked.values()]) == (False, [1, 1, 1])
        Watched.together = None
        (project.folder / "value").write_text("2")
        project.run("up", "--yes")
        assert [each.objects["/api/v1/namespaces/default/configmaps/one"]["data"] for each in sites] == [
            {"v": "2"}
        ] * 3
        assert "readAhead" not in project.state()
    finally:
        for site in sites:
            site.close()
