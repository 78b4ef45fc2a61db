"""One etcd for a sandbox, and an API server with a controller manager for each of its clusters."""

import json
import secrets
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import psutil
import trustme
from filelock import FileLock

from metalfleet.base.errors import Failure
from metalfleet.catalog import tools
from metalfleet.catalog.cache import whole_or_nothing
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.api import Api, connect
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import NAMESPACE, without_none
from metalfleet.sandbox import processes

_CONTROLLERS = (
    "clusterrole-aggregation,deployment,garbagecollector,job,namespace,pvc-protection,replicaset,"
    "root-ca-cert-publisher,serviceaccount,serviceaccount-token,statefulset"
)
# No kubelet would lift a node's taint, and no pod runs here, so a webhook would refuse everything.
_TAINTS, _WEBHOOKS = "TaintNodesByCondition", "MutatingAdmissionWebhook,ValidatingAdmissionWebhook"


def _issue(folder: Path, *names: str) -> None:
    """A new CA, and a certificate from it."""
    folder.mkdir(parents=True, exist_ok=True)
    authority = trustme.CA()
    certificate = authority.issue_cert(*names)
    authority.cert_pem.write_to_path(folder / "ca.crt")
    certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    certificate.private_key_pem.write_to_path(folder / "tls.key")


def _flags(**flags: Any) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]


def _start_etcd(sandbox: Path) -> str:
    folder = sandbox / "etcd"
    with FileLock(sandbox / ".etcd.lock"):
        if not (folder / "ports").exists():
            _issue(folder, "127.0.0.1")
            (folder / "ports").write_text(f"{processes.free_port()} {processes.free_port()}")
        client, peer = (f"https://127.0.0.1:{port}" for port in (folder / "ports").read_text().split())
        tls = {"cert_file": "etcd/tls.crt", "key_file": "etcd/tls.key", "trusted_ca_file": "etcd/ca.crt"}
        tls["client_cert_auth"] = "true"
        flags = _flags(
            data_dir="etcd/data",
            listen_client_urls=client,
            advertise_client_urls=client,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
            election_timeout=500,
            unsafe_no_fsync="true",
            # This etcd cannot be asked for progress, so the API server's caches have to be told of it.
            experimental_watch_progress_notify_interval="15s",
            **tls,
            **{f"peer_{name}": value for name, value in tls.items()},
        )
        processes.ensure(sandbox, "etcd", [tools.bin_folder() / "etcd", *flags])
    return client


class ControlPlane:
    """One cluster of a sandbox."""

    def __init__(self, sandbox: Path, name: str) -> None:
        self.sandbox, self.name = sandbox, name
        self.folder = sandbox / "clusters" / name
        self.kubeconfig = sandbox / f"{name}.kubeconfig"

    @property
    def api(self) -> Api:
        return connect(str(self.kubeconfig))

    @property
    def ca(self) -> str:
        return (self.folder / "ca.crt").read_text()

    @property
    def unsimulated(self) -> list[str]:
        """The kinds that are left to real controllers."""
        file = self.folder / "unsimulated"
        return file.read_text().split() if file.exists() else []

    def create(
        self, address: str, port: int | None, names: Sequence[str], unsimulated: Sequence[str] = ()
    ) -> None:
        _issue(self.folder, address, *names)
        (self.folder / "unsimulated").write_text(" ".join(unsimulated))
        token, port = secrets.token_urlsafe(32), port or processes.free_port()
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        # A cluster that is made again under the same name must not find the old one's objects.
        prefix = f"/{self.name}-{secrets.token_hex(4)}"
        listen = {"bind_address": address, "secure_port": port, "etcd_prefix": prefix}
        (self.folder / "listen.json").write_text(json.dumps(listen))
        self.kubeconfig.touch(mode=0o600)
        self.kubeconfig.write_text(kubeconfig.for_token(f"https://{address}:{port}", self.ca, token))

    def start(self, *, simulate: bool) -> None:
        """Start whatever is not running, and wait until the API server is ready."""
        key = self.folder / "tls.key"
        server = self._ensure(
            "kube-apiserver",
            **json.loads((self.folder / "listen.json").read_text()),
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            etcd_servers=_start_etcd(self.sandbox),
            etcd_cafile="etcd/ca.crt",
            etcd_certfile="etcd/tls.crt",
            etcd_keyfile="etcd/tls.key",
            tls_cert_file=self.folder / "tls.crt",
            tls_private_key_file=key,
            token_auth_file=self.folder / "tokens.csv",
            anonymous_auth="false",
            authorization_mode="RBAC",
            allow_privileged="true",
            service_account_issuer="https://kubernetes.default.svc",
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_cluster_ip_range="10.96.0.0/16",
            disable_admission_plugins=_TAINTS if self.unsimulated else f"{_TAINTS},{_WEBHOOKS}",
            # Over this etcd, the cache ends the watches of Go controllers with "unexpected watch event".
            watch_cache=str(not self.unsimulated).lower(),
            feature_gates="SizeBasedListCostEstimate=false",
        )
        until(f"the API server of {self.name}", 180, lambda: self._ready(server))
        if simulate:
            self.start_controller_manager()
            command = [
                sys.executable,
                "-m",
                "metalfleet.sandbox.controller_loops",
                str(self.sandbox),
                self.name,
            ]
            processes.ensure(self.sandbox, f"{self.name}/simulator", command)

    def start_controller_manager(self) -> None:
        self._ensure(
            "kube-controller-manager",
            kubeconfig=self.kubeconfig,
            controllers=_CONTROLLERS,
            root_ca_file=self.folder / "ca.crt",
            service_account_private_key_file=self.folder / "tls.key",
            leader_elect="false",
            secure_port=0,
            kube_api_qps=200,
            kube_api_burst=400,
        )

    def _ensure(self, program: str, **flags: Any) -> psutil.Process:
        command = [str(tools.bin_folder() / program), *_flags(**flags)]
        return processes.ensure(self.sandbox, f"{self.name}/{program}", command)

    def _ready(self, server: psutil.Process) -> None:
        if not server.is_running() or server.status() == psutil.STATUS_ZOMBIE:
            log = processes.log_of(self.sandbox, f"{self.name}/kube-apiserver")
            raise Failure(f"the API server of {self.name} stopped; see {log}:\n{log.read_text()[-600:]}")
        impatient = Api(*kubeconfig.select(self.kubeconfig.read_text(), None))
        impatient.patience = 0
        try:
            if not all(impatient.get(NAMESPACE.ref(name)) for name in ("kube-system", "default")):
                raise Pending("it is starting")
            if not impatient.is_healthy():  # The controller manager exits unless it is, within 10 s.
                raise Pending("it is not healthy")
        except Failure as error:
            raise Pending(str(error)) from None

    def stop(self) -> None:
        processes.stop(self.sandbox, f"{self.name}/")

    def faults(self) -> dict[str, str]:
        file = self.folder / "faults.json"
        return dict(json.loads(file.read_text())) if file.exists() else {}

    def set_fault(self, subject: str, fault: str | None) -> None:
        """Make the controller of `Kind/name` fail with this message, `stall`, or with None behave again."""
        with whole_or_nothing(self.folder / "faults.json") as scratch:
            scratch.write_text(json.dumps(without_none({**self.faults(), subject: fault})))

    @contextmanager
    def fault(self, subject: str, fault: str) -> Iterator[None]:
        """`set_fault` for the length of a `with` block."""
        self.set_fault(subject, fault)
        try:
            yield
        finally:
            self.set_fault(subject, None)

    @property
    def lag(self) -> float:
        """Seconds before a simulated controller notices an edit."""
        file = self.sandbox / "lag"
        return float(file.read_text()) if file.exists() else 0.0

    def asleep(self, kind: str) -> AbstractContextManager[None]:
        """Meanwhile the controllers of a kind notice nothing, so its objects keep the status that they have."""
        return self.fault(kind, "asleep")

    def is_asleep(self, kind: str) -> bool:
        return kind in self.faults()

    def record(self, subject: str, event: str) -> None:
        """Note something that would have happened to a real machine or to real data."""
        with (self.folder / "events.tsv").open("a") as file:
            file.write(f"{subject}\t{event}\n")

    def events(self, subject: str) -> list[str]:
        file = self.folder / "events.tsv"
        rows = (line.split("\t") for line in (file.read_text().splitlines() if file.exists() else ()))
        return [event for about, event in rows if about == subject]
