# An EKS cluster in a new VPC: a managed pool for the system, a self-managed one on spot instances, and Karpenter.
apiVersion: strake/v1
kind: Cluster
name: shop
provider:
  eks:
    region: eu-west-1
    logs: [api, authenticator]
    principals:
      arn:aws:iam::123456789012:role/developers:
        policies: {AmazonEKSEditPolicy: {namespaces: [staging]}}
    serviceAccounts:
      staging/reports: {policies: [AmazonS3ReadOnlyAccess], irsa: true}
    vpcCNI: {prefixDelegation: true}
    fargate:
      batch: {selectors: [{namespace: batch}]}
    storageClasses:
      standard: {default: true, allowVolumeExpansion: true}
    karpenter:
      nodeClasses:
        general: {amiSelectorTerms: [{alias: bottlerocket@latest}]}
      nodePools:
        general:
          limits: {cpu: 64}
          template:
            spec:
              nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: general}
              requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}]
network:
  cidr: 10.20.0.0/16
access:
  api: [198.51.100.0/24]
kubernetes:
  version: "1.36"
pools:
  system:
    count: 2
    scale: {min: 2, max: 5}
    machine: {type: m6i.large}
  builds:
    count: 2
    machine: {type: m6i.large, spot: true, rootDisk: 80Gi}
    taints: ["builds=true:NoSchedule"]
    eks: {managed: false}
