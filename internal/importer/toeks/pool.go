package toeks

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/provider/aws/eks/node"
)

var (
	nvidia = regexp.MustCompile(`^(p[0-9]|g[0-9]|gr[0-9])`)
	neuron = regexp.MustCompile(`^(inf|trn)[0-9]`)
	// reservedLabel matches the keys that a kubelet may not give itself, but for those of allowedLabel.
	reservedLabel = regexp.MustCompile(`^([^/]*\.)?(kubernetes|k8s)\.io/`)
	allowedLabel  = regexp.MustCompile(`^([^/]*\.)?(node|kubelet)\.kubernetes\.io/`)
	eksLabel      = regexp.MustCompile(`^([^/]*\.)?eks\.amazonaws\.com/`)
)

// Pool is a pool that is being filled in.
type Pool struct {
	v1.Pool

	Name    string
	Managed bool
	target  *Target
}

// Pool starts a pool. Its Done adds it to the file.
func (t *Target) Pool(name string, managed bool) *Pool {
	p := &Pool{Name: importer.Put(&t.Cluster.Pools, cmp.Or(importer.Name(name), "nodes"), v1.Pool{}), Managed: managed, target: t}
	if !managed {
		p.EKS.Managed = new(false)
	}
	return p
}

// Done adds the pool to the file, without what is Strake's default.
func (p *Pool) Done() {
	volume := &p.EKS.RootVolume
	if volume.Type == "gp3" {
		volume.Type = ""
	}
	if volume.Encrypted != nil && *volume.Encrypted {
		volume.Encrypted = nil
	}
	if p.Machine.RootDisk == "20Gi" {
		p.Machine.RootDisk = ""
	}
	switch {
	case p.EKS.Metadata.HopLimit == 1:
		p.EKS.Metadata.HopLimit = 0
	case p.EKS.Metadata.HopLimit == 0 && p.EKS.LaunchTemplate == nil:
		p.target.Comment(p.At(), "Pods cannot take these nodes' role. Give those that did a role under serviceAccounts, or set eks.metadata.hopLimit: 2.")
	}
	if p.Machine.Type == "t3.medium" && p.EKS.LaunchTemplate == nil {
		p.Machine.Type = ""
	}
	if p.EKS.Version == p.target.Cluster.Kubernetes.Version {
		p.EKS.Version = ""
	}
	p.target.Cluster.Pools[p.Name] = p.Pool
}

// At is the path of a key of the pool.
func (p *Pool) At(keys ...string) importer.At { return append(importer.At{"pools", p.Name}, keys...) }

// Size sets the count and its range, and refuses at group what AWS would.
func (p *Pool) Size(group *importer.Field, count, least, most int) {
	if count < least || count > most {
		group.Reject("asks for %d nodes, which is outside its range of %d to %d", count, least, most)
	}
	if p.Count = &count; least != most {
		p.Scale = &v1.Scale{Min: least, Max: most}
	}
}

// Types sets the instance types.
func (p *Pool) Types(types ...string) {
	if len(types) == 1 {
		p.Machine.Type = types[0]
	} else {
		p.EKS.InstanceTypes = types
	}
}

// Image chooses the kind of image as both tools do: by the system, and the CPU and GPU of the pool's instance type.
func (p *Pool) Image(bottlerocket, gpu bool) {
	instanceType := cmp.Or(p.Machine.Type, cmp.Or(p.EKS.InstanceTypes...))
	system, arch, variant := "AL2023", "_x86_64", ""
	if node.ArchOf(instanceType) == v1.ARM64 {
		arch = "_ARM_64"
	}
	switch {
	case gpu || nvidia.MatchString(instanceType) && !strings.HasPrefix(instanceType, "g4ad"):
		variant = "_NVIDIA"
	case neuron.MatchString(instanceType) && !bottlerocket:
		variant = "_NEURON"
	}
	if bottlerocket {
		system = "BOTTLEROCKET"
	}
	if bottlerocket || variant != "" {
		p.EKS.AMIType = v1.EKSAMIType(system + arch + variant)
	}
}

// Bottlerocket reports whether the pool runs that.
func (p *Pool) Bottlerocket() bool { return node.Image(p.EKS.AMIType).Bottlerocket() }

// SetLabels sets those of a map that a node on EKS can have.
func (p *Pool) SetLabels(f *importer.Field) {
	for _, label := range f.Entries() {
		switch key := label.Key; {
		case reservedLabel.MatchString(key) && !allowedLabel.MatchString(key), p.Managed && eksLabel.MatchString(key):
			label.Skip("a node on EKS cannot give itself a label with this prefix")
		case p.Managed && label.Text() == "":
			label.Skip("a managed group's label needs a value")
		}
	}
	p.Labels = f.ScreenParts().TextMap()
}

// Taint adds a taint, whose effect may be spelled as EKS's API does.
func (p *Pool) Taint(key, value, effect string) {
	spelled := map[string]string{"NO_SCHEDULE": "NoSchedule", "NO_EXECUTE": "NoExecute", "PREFER_NO_SCHEDULE": "PreferNoSchedule"}
	if value != "" {
		key += "=" + value
	}
	p.Taints = append(p.Taints, key+":"+cmp.Or(spelled[effect], effect))
}

// TaintList adds taints that each have a key, a value and an effect.
func (p *Pool) TaintList(f *importer.Field) {
	for _, item := range f.Items() {
		if item.Incomplete() {
			item.Skip("a part of it is not known")
			continue
		}
		p.Taint(item.Get("key").Text(), item.Get("value").Text(), item.Get("effect").Text())
	}
}

// Boot merges a value into the pool's bootstrap settings, under a path of keys.
func (p *Pool) Boot(value any, keys ...string) {
	for _, key := range slices.Backward(keys) {
		value = map[string]any{key: value}
	}
	over, _ := plain(value).(map[string]any)
	p.EKS.Bootstrap = node.Merge(p.EKS.Bootstrap, over)
}

// plain turns objects into the maps that node.Merge descends into.
func plain(value any) any {
	inner, ok := value.(map[string]any)
	if object, named := value.(v1.Object); named {
		inner, ok = object, true
	}
	if !ok {
		return value
	}
	copied := map[string]any{}
	for key, part := range inner {
		copied[key] = plain(part)
	}
	return copied
}

// OpenSSH lets sources reach port 22 of this pool alone.
func (p *Pool) OpenSSH(sources ...string) {
	p.Firewall = map[string]v1.Rule{"ssh": {Ports: "22", From: sources}}
	if slices.Contains(sources, Everyone) {
		p.target.Comment(p.At("firewall", "ssh"), "Open to the world, as it was by default. Narrow it to your own addresses.")
	}
}

// Template makes the pool use a launch template that exists.
func (p *Pool) Template(f *importer.Field) {
	p.EKS.LaunchTemplate = &v1.EKSLaunchTemplate{ID: f.Get("id").Text(), Name: f.Get("name").Text(), Version: 1}
	if number := f.Get("version"); number.Text() == "" || strings.HasPrefix(number.Text(), "$") {
		f.Guess(p.At("eks", "launchTemplate"), "Strake needs the number of the template's version, and 1 may not be the one in use")
	} else {
		p.EKS.LaunchTemplate.Version = number.Int()
	}
}
