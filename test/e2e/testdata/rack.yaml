apiVersion: strake/v1
kind: Cluster
name: rack
provider:
  hosts: {}
ssh:
  user: ops
  privateKey: key
  hostKeys: accept-new
  bastion: {address: 10.88.0.10}
bundle: {from: upstream}
kubernetes:
  version: 1.37.2
  apiServer: {address: 10.88.0.100}
  loadBalancer: {addresses: [10.88.0.200-10.88.0.203]}
inventory: {path: inventory.ini}
defaults:
  timeZone: Europe/Madrid
  dns: {servers: [10.88.0.1], search: [rack.invalid]}
pools:
  control:
    role: control-plane
    nodes:
      cp: {address: 10.88.0.11, extraHostnames: [api]}
  workers:
    nodes:
      store:
        address: 10.88.0.12
        disks:
          data:
            device: /dev/disk/by-id/strake-data
            partitions:
              logs: {size: 64Mi, mount: "/srv/it's $(logs)"}
              objects: {filesystem: xfs, mount: /srv/objects}
        services:
          clock:
            files:
              /etc/motd.rack: {content: "`touch /run/ran` $(touch /run/ran) '\"\nsecond line\n"}
              /etc/systemd/system/clock.service:
                content: "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
            # Cuts its own connection, where a test asks for that.
            script: |
              rm /run/cut 2>/dev/null || exit 0
              pid=$$
              until [[ $(</proc/$pid/comm) == sshd* ]]; do read -r _ _ _ pid _ </proc/$pid/stat; done
              kill -9 $pid
              exit 1
            units: [clock]
      plain:
        address: 10.88.0.13
