# An OCM hub on EKS: spokes register through IAM, and upstream has no addon mode there.
# Make the IAM roles first; the output `iamRoles` names them, in a preview too.
config:
  metalfleet:clusters:
    hub:
      kubeconfig: hub.kubeconfig
  metalfleet:ocmFleet:
    kubernetesProvider: EKS
    addonMode: false
    controller:
      values:
        serviceAccount:
          annotations:
            eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/fleetconfig-controller
    hub:
      apiServer: https://hub.eks.example.com # If only spokes can reach it, give its `ca` too.
      registrationAuth:
        driver: awsirsa
        hubClusterARN: arn:aws:eks:eu-west-1:111122223333:cluster/hub
    spokesFrom: ocm/eks.kubeconfig
