"""What the preview says of hosts that Cluster API may claim."""

from metalfleet.review.revisions import compare
from support.bare_metal import host
from support.reviews import Repository
from support.self_managed_rancher import config


def test_a_cluster_that_may_claim_a_host_with_cleaning_names_the_wipe(tmp_path):
    hosts = [host(f"node{number}", labels={"role": "rancher"}, cleaning=number == 0) for number in range(4)]
    repository = Repository(tmp_path)
    repository.commit()
    repository.write(config("metal3", hosts=hosts))
    claims = [
        each for each in compare(repository.file, "HEAD").consequences if "taken as a node" in each.effect
    ]
    assert {each.subject: "every disk" in each.effect for each in claims} == {
        "node0": True,
        "node1": False,
        "node2": False,
        "node3": False,
    }
