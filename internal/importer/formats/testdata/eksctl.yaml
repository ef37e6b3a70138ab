apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: harbour
  region: eu-west-1
  version: "1.33"
  tags: {team: docks}
availabilityZones: ["eu-west-1a", "eu-west-1b"]
vpc:
  cidr: 10.40.0.0/16
  clusterEndpoints: {publicAccess: true, privateAccess: true}
  publicAccessCIDRs: ["198.51.100.0/24"]
kubernetesNetworkConfig: {serviceIPv4CIDR: 172.21.0.0/16}
cloudWatch:
  clusterLogging: {enableTypes: ["audit"]}
accessConfig:
  accessEntries:
    - principalARN: arn:aws:iam::123456789012:root
      kubernetesGroups: ["pilots"]
addons:
  - name: coredns
    configurationValues: '{"replicaCount": 3}'
managedNodeGroups:
  - &cranes
    name: cranes
    instanceType: m5.large
    desiredCapacity: 2
    minSize: 1
    maxSize: 4
    volumeSize: 50
    privateNetworking: true
    labels: {work: lifting}
    taints: [{key: heavy, value: load, effect: PreferNoSchedule}]
  - <<: *cranes
    name: barges
    spot: true
    desiredCapacity: 1
nodeGroups:
  - name: tugs
    instanceType: t3.large
    desiredCapacity: 3
    disablePodIMDS: true
    maxPodsPerNode: 40
    preBootstrapCommands: ["touch /run/tug"]
fargateProfiles:
  - name: ferries
    selectors: [{namespace: ferry}]
