# A week's work on one rack: BIOS settings and a BIOS update for all, two hosts out for repair, and one rebooted.
config:
  metalfleet:clusters:
    mgmt:
      kubeconfig: ~/.kube/config
      context: mgmt
  metalfleet:bareMetal:
    cluster: mgmt
    mode: existing
    hosts: inventories/rack1.csv
    hostDefaults:
      bmc:
        username: metal
        password:
          # pulumi config set --secret --path metalfleet:bareMetal.hostDefaults.bmc.password
          secure: v1:placeholder
    hostGroups:
      - match:
          labels: {rack: r1}
        settings:
          firmware:
            settings:
              ProcTurboMode: Disabled
              SriovGlobalEnable: Enabled
            updates:
              bios:
                url: https://firmware.example.com/r660/bios-2.4.4.exe
                version: "2.4.4" # as `metalfleet status --hosts` shows it
            servicing: reboot # hosts that are in use are drained and rebooted, in waves
      - match:
          names: ["rack1-n0[34]"]
        settings:
          maintenance: true
    hostOverrides:
      rack1-n05:
        reboot: 1 # raise it for each further reboot
    rollout:
      maxUnavailable: 2
