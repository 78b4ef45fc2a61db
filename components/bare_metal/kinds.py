"""Metal3's kinds, and the names that its manifests fix."""

from metalfleet.components.common.metal3 import IRONIC
from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, SECRET

OPERATOR = DEPLOYMENT.ref("baremetal-operator-controller-manager", "baremetal-operator-system")
OPERATOR_CONFIG = CONFIG_MAP.ref("ironic", OPERATOR.namespace)
IRONIC_OPERATOR = DEPLOYMENT.ref(
    "ironic-standalone-operator-controller-manager", "ironic-standalone-operator-system"
)
IRONIC_OPERATOR_CONFIG = CONFIG_MAP.ref(
    "ironic-standalone-operator-ironic-standalone-operator-config", IRONIC_OPERATOR.namespace
)
OUR_IRONIC = IRONIC.ref("ironic", "ironic")
BMC_CA = SECRET.ref("ironic-bmc-ca", OUR_IRONIC.namespace)
