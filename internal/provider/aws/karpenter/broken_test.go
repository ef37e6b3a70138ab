package karpenter

import (
	"slices"
	"strings"
)

const (
	validClass = `apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: a}
spec:
  role: nodes
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{id: sg-1}]
`
	validPool = `apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: a}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: a}
      requirements: []
`
)

// broken is a manifest with a mistake on a known line.
type broken struct {
	name, text string
	line       int
	want       string
}

// with replaces the lines that have the same keys, adds the others, and drops a key that is given alone. The mistake
// is on the last of them, or on the line of spec if the message starts with "spec".
func with(valid, want string, changes ...string) broken {
	lines := strings.Split(strings.TrimSpace(valid), "\n")
	b := broken{name: strings.Join(strings.Fields(strings.Join(changes, " ")), " "), want: want}
	for _, change := range changes {
		key, _, set := strings.Cut(change, ":")
		i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, key+":") })
		switch {
		case !set:
			lines = slices.Delete(lines, i, i+1)
			i = 3
		case i < 0:
			i, lines = len(lines), append(lines, change)
		default:
			lines[i] = change
		}
		b.line = i + 1
	}
	if strings.HasPrefix(want, "spec") {
		b.line = 4
	}
	b.text = strings.Join(lines, "\n") + "\n"
	return b
}

func brokenClasses() []broken {
	class := func(want string, changes ...string) broken {
		for i := range changes {
			changes[i] = "  " + changes[i]
		}
		return with(validClass, want, changes...)
	}
	all := []broken{
		with(validClass, "RFC 1123", "metadata: {name: Not_A_Name}"),
		with(validClass, "name is required", "metadata: {}"),
		with(validClass, `unknown key "label"; did you mean "labels"?`, "metadata: {name: a, label: {}}"),
		with(validClass, "a must be text: put it in quotes", "metadata: {name: a, labels: {a: 1}}"),
		with(validClass, "a valid label must", "metadata: {name: a, labels: {a: b c}}"),
		with(validClass, "name part must", "metadata: {name: a, annotations: {a b: c}}"),
		with(validClass, "apiVersion must be karpenter.k8s.aws/v1", "apiVersion: karpenter.k8s.aws/v1beta1"),
		with(validClass, `did you mean "EC2NodeClass"?`, "kind: Ec2NodeClass"),
		with(validClass, `unknown key "specs"`, "specs: {}"),
		class("spec: must specify exactly one of", "instanceProfile: p"),
		class("spec: must specify exactly one of", "role"),
		class("role cannot be empty", `role: ""`),
		class("instanceProfile cannot be empty", "role", `instanceProfile: ""`),
		class("subnetSelectorTerms is required", "subnetSelectorTerms"),
		class("securityGroupSelectorTerms is required", "securityGroupSelectorTerms"),
		class("amiSelectorTerms is required", "amiSelectorTerms"),
		class(`amiFamily cannot be "Ubuntu": supported values`, "amiFamily: Ubuntu"),
		class("spec: must specify amiFamily", "amiSelectorTerms: [{id: ami-1}]"),
		class("at least 1 items", "amiSelectorTerms: []"),
		class("must match the format 'family@version'", "amiSelectorTerms: [{alias: al2023}]"),
		class("family is not supported", "amiSelectorTerms: [{alias: ubuntu@latest}]"),
		class("may only specify version 'latest'", "amiSelectorTerms: [{alias: windows2022@v1}]"),
		class("30", "amiSelectorTerms: [{alias: al2023@v123456789012345678901234567890}]"),
		class("should match 'ami-[0-9a-z]+'", "amiSelectorTerms: [{id: image}]"),
		class("got none, ['tags', 'id', 'name', 'alias', 'ssmParameter']", "amiSelectorTerms: [{owner: self}]"),
		class("'id' is mutually exclusive, cannot be set with a combination of other fields in amiSelectorTerms", "amiSelectorTerms: [{id: ami-1, name: b}]"),
		class("'alias' is mutually exclusive, cannot be set with a combination of other fields", "amiSelectorTerms: [{alias: al2@latest, name: b}]"),
		class("a combination of other amiSelectorTerms", "amiSelectorTerms: [{alias: al2@latest}, {id: ami-1}]"),
		class("owner must be text: put it in quotes", "amiSelectorTerms: [{name: b, owner: 123456789012}]"),
		class("subnetSelectorTerms cannot be empty", "subnetSelectorTerms: []"),
		class("got none, ['tags', 'id']", "subnetSelectorTerms: [{}]"),
		class("in a subnet selector term", "subnetSelectorTerms: [{id: subnet-1, tags: {a: b}}]"),
		class("at most 30 items", "subnetSelectorTerms: ["+strings.Repeat("{id: subnet-1},", 31)+"]"),
		class("must be of type array", "subnetSelectorTerms: {id: subnet-1}"),
		class("securityGroupSelectorTerms cannot be empty", "securityGroupSelectorTerms: []"),
		class("got none, ['tags', 'id', 'name']", "securityGroupSelectorTerms: [{}]"),
		class("'id' is mutually exclusive", "securityGroupSelectorTerms: [{id: sg-1, tags: {a: b}}]"),
		class("'name' is mutually exclusive", "securityGroupSelectorTerms: [{name: b, tags: {a: b}}]"),
		class("got none, ['tags', 'id', 'instanceMatchCriteria']", "capacityReservationSelectorTerms: [{}]"),
		class("in a capacity reservation selector term", "capacityReservationSelectorTerms: [{id: cr-1, tags: {a: b}}]"),
		class("snapshotID or volumeSize must be defined", "blockDeviceMappings: [{ebs: {encrypted: true}}]"),
		class("snapshotID must be set", "blockDeviceMappings: [{ebs: {volumeSize: 1Gi, volumeInitializationRate: 100}}]"),
		class("only one blockDeviceMappings with rootVolume", "blockDeviceMappings: [{rootVolume: true}, {rootVolume: true}]"),
		class("volumeSize: should match", "blockDeviceMappings: [{ebs: {volumeSize: 100GB}}]"),
		class(`did you mean "volumeSize"?`, "blockDeviceMappings: [{ebs: {volume_size: 1Gi}}]"),
		class("at least one of tcpEstablishedTimeout", "connectionTracking: {}"),
		class("greater than or equal to 30", "connectionTracking: {udpTimeout: 1}"),
		class("detailedMonitoring must be of type boolean", `detailedMonitoring: "true"`),
		class("less than or equal to 64", "metadataOptions: {httpPutResponseHopLimit: 65}"),
		class("int32", "kubelet: {maxPods: 1.5}"),
		class("must be greater than imageGCLowThresholdPercent", "kubelet: {imageGCHighThresholdPercent: 5, imageGCLowThresholdPercent: 5}"),
		class("matching evictionSoftGracePeriod", "kubelet: {evictionSoft: {pid.available: 5%}, evictionSoftGracePeriod: {}}"),
		class("does not have a matching evictionSoft", "kubelet: {evictionSoft: {}, evictionSoftGracePeriod: {pid.available: 1m}}"),
		class("matching evictionSoftGracePeriod", "kubelet: {evictionSoft: {pid.available: 5%}}"),
		class("memory.available: should match", "kubelet: {evictionHard: {memory.available: lots}}"),
		class("must include a primary interface", "networkInterfaces: [{networkCardIndex: 0, deviceIndex: 1, interfaceType: interface}]"),
		class("must not have duplicate", "networkInterfaces: [&a {networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}, *a]"),
		class("got none, ['name', 'id']", "placementGroupSelector: {}"),
		class("'name' and 'id' are mutually exclusive", "placementGroupSelector: {name: b, id: pg-1}"),
		class("empty tag keys aren't supported", `tags: {"": b}`),
		class("example.com/on must be text", "tags: {example.com/on: yes}"),
	}
	for _, terms := range []string{"ami", "subnet", "securityGroup", "capacityReservation"} {
		all = append(all, class("empty tag keys or values", terms+`SelectorTerms: [{tags: {a: ""}}]`))
	}
	for _, key := range []string{"eks:eks-cluster-name", "kubernetes.io/cluster/", "karpenter.sh/nodepool", "karpenter.sh/nodeclaim", "karpenter.k8s.aws/ec2nodeclass"} {
		all = append(all, class("restricted tag matching "+key, `tags: {"`+key+`": b}`))
	}
	for _, key := range []string{"evictionHard", "evictionSoft", "evictionSoftGracePeriod", "kubeReserved", "systemReserved"} {
		all = append(all, class("valid keys for "+key+" ", "kubelet: {"+key+`: {gpu: "1"}}`))
	}
	for _, key := range []string{"kubeReserved", "systemReserved"} {
		all = append(all, class(key+" value cannot be a negative", "kubelet: {"+key+`: {cpu: "-1"}}`))
	}
	for family, other := range map[string]string{
		"AL2": "AL2023", "AL2023": "AL2", "Bottlerocket": "AL2", "Windows2019": "AL2", "Windows2022": "AL2", "Windows2025": "AL2",
	} {
		all = append(all, class("spec: if set, amiFamily must be '"+family+"'", "amiFamily: "+other, "amiSelectorTerms: [{alias: "+strings.ToLower(family)+"@latest}]"))
	}
	return all
}

func brokenPools() []broken {
	pool := func(want string, changes ...string) broken { return with(validPool, want, changes...) }
	const requirements, reference = "      requirements: ", "      nodeClassRef: "
	all := []broken{
		pool("'schedule' must be set with 'duration'", "  disruption: {consolidateAfter: 0s, budgets: [{nodes: '1', duration: 1h}]}"),
		pool("item 2 of reasons repeats", "  disruption: {consolidateAfter: 0s, budgets: [{nodes: '1', reasons: [Empty, Empty]}]}"),
		pool("nodes: should match", "  disruption: {consolidateAfter: 0s, budgets: [{nodes: 101%}]}"),
		pool("consolidateAfter is required", "  disruption: {consolidationPolicy: WhenEmpty}"),
		pool("less than or equal to 100", "  weight: 101"),
		pool("cpu: should match", "  limits: {cpu: many}"),
		pool("spec: only 'limits.nodes'", "  replicas: 1", "  limits: {cpu: 1}"),
		pool("spec: 'weight' is not supported", "  replicas: 1", "  weight: 1"),
		pool("expireAfter: should match", "      expireAfter: 30d"),
		pool("effect is required", "      taints: [{key: a}]"),
		pool("group may not be empty", reference+`{group: "", kind: b, name: c}`),
		pool("kind may not be empty", reference+`{group: a, kind: "", name: c}`),
		pool("name may not be empty", reference+`{group: a, kind: b, name: ""}`),
		pool("group is required", reference+"{kind: b, name: c}"),
		pool(`operator cannot be "Equals"`, requirements+"[{key: a, operator: Equals, values: [b]}]"),
		pool("'In' must have a value defined", requirements+"[{key: a, operator: In, values: []}]"),
		pool("a single positive integer value", requirements+"[{key: a, operator: Gt, values: ['1', '2']}]"),
		pool("at least that many values", requirements+"[{key: a, operator: In, values: [b], minValues: 2}]"),
		pool("item 1 of values must be text", requirements+"[{key: a, operator: Gt, values: [2]}]"),
	}
	for key, want := range map[string]string{
		"karpenter.sh/own": `domain "karpenter.sh"`, "karpenter.k8s.aws/own": `domain "karpenter.k8s.aws"`,
		"karpenter.sh/nodepool": `"karpenter.sh/nodepool"`, "kubernetes.io/hostname": `"kubernetes.io/hostname"`,
	} {
		all = append(all, pool(want, requirements+"[{key: "+key+", operator: Exists}]"), pool(want, "    metadata: {labels: {"+key+": a}}"))
	}
	return all
}

func allBroken() []broken { return append(brokenClasses(), brokenPools()...) }
