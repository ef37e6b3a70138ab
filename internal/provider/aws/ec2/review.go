package ec2

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
)

// newMachineFields shows in a plan what was chosen for a new machine, who can reach it, and its disks.
func (c *cloud) newMachineFields(node config.Node) []engine.Field {
	w := c.wants[node.Name]
	if w == nil || w.err != nil || c.current(node.Name) != nil {
		return nil
	}
	root := w.newRoot()
	fields := []engine.Field{
		field("type", "", w.instanceType), field("spot", "", strconv.FormatBool(is(w.Machine.Spot))),
		field("image", "", w.image.Name), field("zone", "", w.subnet.Zone), field("publicAddress", "", w.publicAddresses()),
		field("securityGroups", "", joined(w.groups)),
	}
	fields = append(fields, c.network.GivenRules(w.groups)...)
	fields = append(fields, field("rootDisk", "", provider.DiskText(int(root.GiB), string(root.Type), !isNot(w.EC2.RootVolume.Encrypted), false)))
	for _, name := range sorted(w.Disks) {
		disk, encrypted := diskOf(w.Disks[name]), !isNot(w.Disks[name].Encrypted)
		if inherited := c.spareVolume(w, name); inherited != nil {
			encrypted = is(inherited.Encrypted)
		}
		fields = append(fields, field("disks."+name, "", provider.DiskText(int(disk.GiB), string(disk.Type), encrypted, is(w.Disks[name].Keep))))
	}
	return fields
}

func (w *want) publicAddresses() string {
	var kinds []string
	if w.public || w.EC2.ElasticIP != "" {
		kinds = append(kinds, cmp.Or(w.EC2.ElasticIP, "IPv4"))
	}
	if is(w.EC2.IPv6) {
		kinds = append(kinds, "IPv6")
	}
	return cmp.Or(strings.Join(kinds, ", "), "none")
}

// gainsAddress reports whether a machine is to be reached from the internet in a way that it is not yet.
func (w *want) gainsAddress(m *machine) bool {
	hasIPv4 := m.public() || m.primary().Association != nil
	return (w.public || w.EC2.ElasticIP != "") && !hasIPv4 || is(w.EC2.IPv6) && len(m.primary().Ipv6Addresses) == 0
}

// warnOfExposure compares whom each node's groups admit now and after the plan, whichever setting or group that comes from.
func (p *planner) warnOfExposure(wants []*want, planned []vpc.Group) {
	if p.Destroy {
		return
	}
	var exposure provider.Exposure
	for _, w := range wants {
		var had []string
		// A machine that gains a public address is as newly exposed as one that is made.
		if m := p.current(w.Name); m != nil && !w.gainsAddress(m) {
			for _, group := range m.primary().Groups {
				had = append(had, sdk.ToString(group.GroupId))
			}
		}
		compare := func(service provider.Service, port int) {
			exposure.Compare(service, w.Name, p.network.Sources(port, had, nil), p.network.Sources(port, w.groups, planned))
		}
		if compare(provider.SSH, w.SSH.Port); w.ControlPlane() && p.file.InstallsKubernetes() {
			compare(provider.API, config.APIPort)
		}
	}
	if group := []string{balancerGroup(apiBalancer)}; slices.ContainsFunc(p.balancers, func(f forward) bool { return f.name == apiBalancer }) {
		exposure.Compare(provider.API, "its load balancer", p.network.Sources(config.APIPort, group, nil), p.network.Sources(config.APIPort, group, planned))
	}
	if p.Warnings = append(p.Warnings, exposure.Warnings()...); len(p.seen.machines) == 0 {
		p.Warnings = append(p.Warnings, provider.ExampleWarnings(p.file.Access.SSH)...)
	}
}
