apiVersion: strake/v1
kind: Cluster
name: vm
provider:
  hosts: {}
ssh: {privateKey: key, hostKeys: accept-new}
kubernetes: {install: false}
pools:
  control:
    role: control-plane
    nodes:
      guest:
        address: 10.89.0.2
        modules: [br_netfilter]
        disks:
          data:
            device: /dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_vol0123456789abcdef0
            partitions:
              swap: {size: 128Mi, filesystem: swap}
              logs: {size: 64Mi, mount: /srv/logs}
              objects: {filesystem: xfs, mount: /srv/objects}
