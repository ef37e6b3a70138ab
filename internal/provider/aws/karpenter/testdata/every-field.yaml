# Between them these set every field of both kinds, to false, 0 or empty where the CRD allows it.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: by-terms
  labels: {example.com/team: "007"}
  annotations: {note: "yes"}
spec:
  amiFamily: AL2023
  amiSelectorTerms:
    - {id: ami-0a1b2c}
    - {name: golden-*, owner: "012345678901", tags: {stage: "1.0"}}
    - {ssmParameter: /images/golden}
  associatePublicIPAddress: false
  blockDeviceMappings:
    - deviceName: /dev/xvda
      rootVolume: false
      ebs:
        deleteOnTermination: false
        encrypted: false
        iops: 0
        kmsKeyID: ""
        snapshotID: snap-0a1b2c
        throughput: 0
        volumeInitializationRate: 100
        volumeSize: 40Gi
        volumeType: gp3
  capacityReservationSelectorTerms:
    - {id: cr-0a1b2c}
    - {tags: {a: b}, ownerID: "012345678901", instanceMatchCriteria: open}
  connectionTracking: {tcpEstablishedTimeout: 60, udpStreamTimeout: 60, udpTimeout: 30}
  context: ""
  cpuOptions: {nestedVirtualization: disabled}
  detailedMonitoring: false
  instanceStorePolicy: RAID0
  ipPrefixCount: 0
  kubelet:
    clusterDNS: []
    cpuCFSQuota: false
    evictionHard: {memory.available: 5%}
    evictionMaxPodGracePeriod: 0
    evictionSoft: {nodefs.available: 10%}
    evictionSoftGracePeriod: {nodefs.available: 1m}
    imageGCHighThresholdPercent: 1
    imageGCLowThresholdPercent: 0
    kubeReserved: {cpu: "0"}
    maxPods: 0
    podsPerCore: 0
    systemReserved: {}
  metadataOptions: {httpEndpoint: disabled, httpProtocolIPv6: enabled, httpPutResponseHopLimit: 2, httpTokens: optional}
  networkInterfaces: [{networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}]
  placementGroupSelector: {name: close}
  role: nodes
  securityGroupSelectorTerms: [{id: sg-0a1b2c}, {name: nodes}, {tags: {a: "*"}}]
  subnetSelectorTerms: [{id: subnet-0a1b2c}, {tags: {a: "true"}}]
  tags: {empty: "", "on": "off"}
  userData: "#!/bin/sh\n\techo 'ü: ---' \n---\n"
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: by-alias}
spec:
  amiSelectorTerms: [{alias: bottlerocket@latest}]
  instanceProfile: nodes
  placementGroupSelector: {id: pg-0a1b2c}
  securityGroupSelectorTerms: [{name: nodes}]
  subnetSelectorTerms: [{id: subnet-0a1b2c}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: elastic}
spec:
  disruption:
    budgets: [{nodes: "0", schedule: "@daily", duration: 10m, reasons: [Drifted]}]
    consolidateAfter: 0s
    consolidationPolicy: WhenEmpty
  limits: {cpu: 0, memory: 64Gi}
  weight: 1
  template:
    metadata: {labels: {team: ""}, annotations: {note: "0"}}
    spec:
      expireAfter: Never
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: by-terms}
      requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64], minValues: 1}]
      startupTaints: [{key: starting, value: "0", effect: NoExecute, timeAdded: "2026-01-02T03:04:05Z"}]
      taints: [{key: batch, value: "true", effect: NoSchedule, timeAdded: "2026-01-02T03:04:05Z"}]
      terminationGracePeriod: 1h
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: static}
spec:
  replicas: 0
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: by-alias}
      requirements: []
