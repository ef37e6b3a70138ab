name: harbour
runtime: yaml
description: Boats and cranes
config:
  aws:region: eu-west-1
  cranes-count: {type: integer, default: 2}
  office: {type: array, default: ["198.51.100.0/24"]}
variables:
  team: docks
  trust:
    fn::toJSON:
      Statement: [{Action: "sts:AssumeRole", Effect: Allow, Principal: {Service: ec2.amazonaws.com}}]
resources:
  net:
    type: awsx:ec2:Vpc
    properties:
      cidrBlock: 10.40.0.0/16
      availabilityZoneNames: ["eu-west-1a", "eu-west-1b"]
      natGateways: {strategy: Single}
  role:
    type: aws:iam/role:Role
    properties:
      assumeRolePolicy: ${trust}
      managedPolicyArns: ["arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy", "arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy"]
  sessions:
    type: aws:iam:RolePolicyAttachment
    properties:
      role: ${role.name}
      policyArn: arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore
  cluster:
    type: eks:index:Cluster
    properties:
      name: harbour
      version: "1.33"
      tags:
        team: ${team}
      vpcId: ${net.vpcId}
      publicSubnetIds: ${net.publicSubnetIds}
      privateSubnetIds: ${net.privateSubnetIds}
      endpointPrivateAccess: true
      publicAccessCidrs: ${office}
      kubernetesServiceIpAddressRange: 172.21.0.0/16
      enabledClusterLogTypes: ["audit"]
      authenticationMode: API_AND_CONFIG_MAP
      accessEntries:
        pilots:
          principalArn: arn:aws:iam::123456789012:root
          kubernetesGroups: ["pilots"]
      corednsAddonOptions:
        configurationValues: {replicaCount: 3.0}
      instanceRole: ${role}
      nodeGroupOptions:
        instanceType: t3.large
        desiredCapacity: 3
        minSize: 3
        maxSize: 3
        nodeRootVolumeSize: 80
        nodeSubnetIds: ${net.publicSubnetIds}
        kubeletExtraArgs: --max-pods 40
        nodeUserData: "#!/bin/bash\ntouch /run/tug"
  cranes:
    type: eks:ManagedNodeGroup
    properties:
      cluster: ${cluster}
      nodeRole: ${role}
      instanceTypes: ["m5.large"]
      diskSize: 50
      scalingConfig:
        desiredSize: ${cranes-count}
        minSize: 1
        maxSize: 4
      labels: {work: lifting}
      taints: [{key: heavy, value: load, effect: PREFER_NO_SCHEDULE}]
outputs:
  kubeconfig: ${cluster.kubeconfig}
