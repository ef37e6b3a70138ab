# A cluster on Amazon EC2. Credentials come from AWS's usual environment variables and files.
# They need the policy in docs/ec2.md, since Strake also makes IAM roles for the nodes.
# Put your own address under access, then run `strake plan`.
# In a copy of this folder, `strake-sandbox run -- strake apply --until infrastructure` tries it at no cost.
apiVersion: strake/v1
kind: Cluster
name: demo

provider:
  ec2:
    region: eu-west-1
    # zones: [eu-west-1a, eu-west-1b, eu-west-1c]
    # By default Strake makes a VPC. To use one of yours:
    # vpc: {name: main, subnets: [public-a, public-b]}

# Who may reach sshd and the Kubernetes API. This computer has to be among them.
access:
  ssh: [198.51.100.7]
  api: [198.51.100.7]

kubernetes:
  version: 1.37.2
  # Claims get encrypted EBS volumes, and Services of type LoadBalancer get AWS's load balancers. AWS bills for both.
  # storage: false
  # loadBalancer: false

defaults:
  # debian-13, debian-12, ubuntu-22.04, ubuntu-24.04, ubuntu-26.04, an image's id, or a pattern for its name.
  image: debian-13

pools:
  # One control plane, or three to survive the loss of one. Several get a load balancer.
  control:
    role: control-plane
    count: 1
    machine: {type: t3.medium}
  workers:
    count: 2
    # The smallest current type that fits.
    machine: {cpu: 2, memory: 8Gi, rootDisk: 40Gi}
    # A data disk outlives its machine and the cluster, unless it says keep: false.
    # disks:
    #   data: {size: 100Gi, encrypted: true, mount: /srv/data}
    # firewall:
    #   ingress: {ports: 30443, from: [0.0.0.0/0]}

# loadBalancers:
#   web: {port: 443, targetPort: 30443, pools: [workers]}
