# A cluster on Debian or Ubuntu machines that you already have. They need nothing but sshd.
# Put in your own addresses, then run `strake plan`.
apiVersion: strake/v1
kind: Cluster
name: demo

provider:
  hosts: {}

ssh:
  # Any account other than root needs sudo without a password.
  user: root
  # By default ssh-agent and the usual files in ~/.ssh are tried.
  # privateKey: ~/.ssh/id_ed25519
  # known-hosts needs each host to be in ~/.ssh/known_hosts. accept-new pins an unknown host's key on first use.
  hostKeys: known-hosts
  # bastion: {address: gate.example.invalid, user: jump}

kubernetes:
  version: 1.37.2
  # Unused addresses of the hosts' own network. The first moves between the control planes, and the others go to
  # Services of type LoadBalancer.
  # apiServer: {address: 192.0.2.10}
  # loadBalancer: {addresses: [192.0.2.200-192.0.2.220]}

pools:
  # One control plane, or three to survive the loss of one.
  control:
    role: control-plane
    nodes:
      cp1:
        address: cp1.example.invalid
        # The address for Kubernetes, where the host has several.
        # privateAddress: 192.0.2.11
  workers:
    nodes:
      worker1:
        address: worker1.example.invalid
        # A data disk, by a path that does not change at boot.
        # disks:
        #   data: {device: /dev/disk/by-id/wwn-0x5000c500a1b2c3d4, mount: /srv/data}
