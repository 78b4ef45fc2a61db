"""Charts and settings for `apps`."""

import yaml

from metalfleet.base.consequence import Level
from metalfleet.catalog.artifacts import Chart
from metalfleet.kube.objects import CONFIG_MAP, CRD, VOLUME_CLAIM, Kind
from metalfleet.sandbox import bundle
from metalfleet.sandbox.served import Served

REPOSITORY = "https://charts.example.com"
CLAIM = VOLUME_CLAIM.new(
    "data",
    spec={
        "storageClassName": "harvester-longhorn",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    },
)
WIDGETS = CRD.ref("widgets.example.com")
_TEMPLATE = f"""
apiVersion: apps/v1
kind: Deployment
metadata: {{name: web}}
spec:
  selector: {{matchLabels: {{app: web}}}}
  template:
    metadata: {{labels: {{app: web}}}}
    spec:
      containers: [{{name: web, image: "{{{{ .Values.image | default "nginx" }}}}:{{{{ .Chart.Version }}}}"}}]
---
apiVersion: v1
kind: Secret
metadata: {{name: web}}
stringData: {{text: {{{{ .Values.text | default "none" | quote }}}} }}
{{{{ if .Values.broken }}}}{{{{ fail (print "cannot use " .Values.broken) }}}}{{{{ end }}}}
{{{{ if .Values.members }}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{name: database}}
spec:
  replicas: {{{{ .Values.members }}}}
  persistentVolumeClaimRetentionPolicy: {{whenDeleted: Delete, whenScaled: Delete}}
  selector: {{matchLabels: {{app: database}}}}
  template:
    metadata: {{labels: {{app: database}}}}
    spec:
      containers: [{{name: database, image: postgres}}]
{{{{ end }}}}
{{{{ if .Values.data }}}}
---
{yaml.safe_dump_all([CLAIM, Served(Kind("example.com/v1", "Widget"), "widgets").crd()])}
{{{{ end }}}}
"""


def archive(version):
    about = yaml.safe_dump({"apiVersion": "v2", "name": "web", "version": version})
    return bundle.archive({"web/Chart.yaml": about, "web/templates/all.yaml": _TEMPLATE})


def stock(sandbox):
    for version in ("1.0.0", "1.1.0"):
        bundle.add(sandbox.bundle, Chart("web", version, REPOSITORY), archive(version))


def web(namespace, version="1.0.0", **settings):
    chart = {"name": "web", "repository": REPOSITORY, "version": version}
    return {"name": "web", "namespace": namespace, "chart": chart, **settings}


def banner(namespace, text="open", name="banner"):
    return {"name": name, "namespace": namespace, "manifest": [CONFIG_MAP.new(name, data={"text": text})]}


def _edited(*workloads):
    return {"apps": {"clusters": ["mgmt"], "workloads": [*workloads]}}


EDITS = [
    (title, _edited(web("shop"), banner("shop")), after, Level.DISRUPTIVE, phrase)
    for title, after, phrase in [
        (
            "upgrade a chart",
            _edited(web("shop", "1.1.0"), banner("shop")),
            "restarts to go from 1.0.0 to 1.1.0",
        ),
        ("remove a chart", _edited(banner("shop")), "is uninstalled; its volumes and CRDs stay"),
        ("remove a manifest", _edited(web("shop")), "ConfigMap shop/banner: is deleted"),
    ]
]
