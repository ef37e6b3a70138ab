# Machines that you already have, behind a bastion. Put in your own addresses before you apply it.
apiVersion: strake/v1
kind: Cluster
name: lab
provider:
  hosts: {}
ssh:
  user: ops # needs sudo without a password
  bastion: {address: gate.lab.invalid}
network:
  cidr: 192.0.2.0/24 # picks the address on hosts that have several
kubernetes:
  version: 1.37.2
defaults:
  timeZone: UTC
pools:
  control:
    role: control-plane
    nodes:
      lab1: {address: 192.0.2.11}
  workers:
    nodes:
      lab2: {address: 192.0.2.12}
      lab3:
        address: 192.0.2.13
        protect: true
        disks:
          data: {device: /dev/disk/by-id/nvme-example-0001, filesystem: xfs, mount: /srv/data}
inventory:
  path: inventory.ini
