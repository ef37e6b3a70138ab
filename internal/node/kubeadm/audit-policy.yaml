# Who asked for what, and with which result. No request's or response's content is recorded.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    nonResourceURLs: [/healthz*, /livez*, /readyz*, /version]
  # Every access to a Secret counts, whoever makes it.
  - level: Metadata
    resources: [{group: "", resources: [secrets]}]
  # The rest of what Kubernetes' own parts do each second would crowd out what people do.
  - level: None
    users: &kubernetes [system:apiserver, system:kube-controller-manager, system:kube-scheduler]
    verbs: [get, list, watch]
  - level: None
    userGroups: [system:nodes]
    verbs: [get, list, watch]
  - level: None
    users: *kubernetes
    resources: &leases [{group: coordination.k8s.io, resources: [leases]}]
  - level: None
    userGroups: [system:nodes]
    resources: *leases
  - level: None
    users: [strake:api-address]
    resources: *leases
  - level: Metadata
