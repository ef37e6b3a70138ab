# A managed cluster on Amazon EKS. Credentials come from the usual AWS environment variables and files.
apiVersion: strake/v1
kind: Cluster
name: demo
provider:
  eks:
    region: eu-west-1
    # Whoever applies this first is an administrator. Name the others here.
    # principals:
    #   arn:aws:iam::123456789012:role/admins: {policies: {AmazonEKSClusterAdminPolicy: {}}}
    # Karpenter launches nodes as pods need them.
    # karpenter:
    #   nodeClasses:
    #     default: {amiSelectorTerms: [{alias: al2023@latest}]}
    #   nodePools:
    #     default:
    #       template:
    #         spec:
    #           nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
    #           requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
network:
  cidr: 10.0.0.0/16 # Strake makes the VPC. To use your own, set provider.eks.vpc instead.
access:
  api: [198.51.100.7] # Replace this with the public address of this computer.
kubernetes:
  version: "1.36"
  storage: true # The EBS driver, and a default class of encrypted gp3.
  metrics: true # For `kubectl top` and autoscalers.
  # loadBalancer: {enabled: true} # AWS's controller, for Services and Ingresses.
pools:
  system:
    count: 2
    machine: {type: t3.medium}
