"""No container runs: a pod is reported ready as soon as it exists."""

from datetime import UTC, datetime, timedelta

from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import POD, Object, dig
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import System


def run_pod(sim: Simulator, pod: Object) -> None:
    name = pod["metadata"]["name"]
    if any(
        name.startswith(subject.removeprefix("Pod/")) for subject in sim.cluster.faults() if "Pod/" in subject
    ):
        raise Pending("a test holds back the pods whose names start so")
    if dig(pod, "status", "phase") == "Pending":
        finishes = pod["spec"]["restartPolicy"] != "Always"
        # Long enough ago for a workload's `minReadySeconds`.
        since = (datetime.now(UTC) - timedelta(minutes=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
        ready = {"type": "Ready", "status": str(not finishes), "lastTransitionTime": since}
        sim.set_status(pod, phase="Succeeded" if finishes else "Running", conditions=[ready])


SYSTEM = System(controllers={POD: run_pod})
