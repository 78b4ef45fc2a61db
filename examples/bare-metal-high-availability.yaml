# Ironic on several nodes, with an external MariaDB. Hosts boot from virtual media, so there is no DHCP.
config:
  metalfleet:clusters:
    mgmt:
      kubeconfig: ~/.kube/config
      context: mgmt
  metalfleet:bareMetal:
    hosts:
      - name: edge-1
        bootMACAddress: 52:54:00:aa:20:01
        bmc:
          address: redfish-virtualmedia://192.0.2.31/redfish/v1/Systems/1
        networkData:
          address: 198.51.100.31/24
          gateway: 198.51.100.1
    hostDefaults:
      state: new
      bmc:
        username: metal
        password:
          # pulumi config set --secret --path metalfleet:bareMetal.hostDefaults.bmc.password
          secure: v1:placeholder
    ironic:
      highAvailability: true
      tls:
        # The replicas call each other by IP address. To verify them, give a `certificate` for every node's instead.
        insecureRPC: true
      database:
        host: mariadb.example.com
        name: ironic
        username: ironic
        password:
          # pulumi config set --secret --path metalfleet:bareMetal.ironic.database.password
          secure: v1:placeholder
