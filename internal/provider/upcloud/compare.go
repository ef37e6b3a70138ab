package upcloud

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

const (
	stopsServer        = "stops the server, and starts it again"
	rootEncryptionPath = "provider.upcloud.rootDisk.encrypted"
)

// changes collects an update.
type changes struct {
	engine.Comparison

	Disruption  string
	Destructive bool
}

// diff has no action if no field differs.
func (c *changes) diff(action engine.Action) engine.Diff {
	diff := engine.Diff{Fields: c.Fields, Disruption: c.Disruption, Destructive: c.Destructive}
	if len(c.Fields) > 0 {
		diff.Action, diff.Reason = action, phrase(c.Subjects)+" changed"
	}
	return diff
}

func field(path, from, to string) engine.Field { return engine.Field{Path: path, From: from, To: to} }

// Compare leaves refusals to Plan.
func (u *upcloud) Compare(node config.Node, m provider.Machine) (engine.Diff, error) {
	s := u.servers[m.ID]
	if s == nil {
		return engine.Diff{}, fmt.Errorf("the server %s of %s has not been observed", m.ID, m.Node)
	}
	var c changes
	for _, f := range u.immutableFields(s, node) {
		c.Add(map[string]string{
			"image": "the image", "ssh.user": "the SSH user", "userData": "the user data", rootEncryptionPath: "the root disk's encryption",
		}[f.Path], f)
	}
	if len(c.Fields) > 0 {
		return c.diff(engine.Replace), nil
	}

	c.Add("the template's name", imageField(s, node))
	if c.Add("the size", sizeFields(s, node)...) {
		c.Disruption = stopsServer
	}
	u.compareDisks(&c, s, node)
	if s.unbooted() {
		diff := c.diff(engine.Update)
		diff.Action, diff.Reason = engine.Update, "its creation was cut off"
		return diff, nil
	}
	c.Add("the firewall", field("firewall.enabled", strconv.FormatBool(s.Firewall == client.On), strconv.FormatBool(*u.settings.Firewall.Enabled)))
	c.Add("the firewall", ruleFields(s.rules, rulesOf(u.Cluster, node))...)
	c.Add("the server group", field("serverGroup", u.groupNamed(s.Group), groupOf(u.settings, node)))
	c.Add("the tags", tagFields("tags", s.Labels.Labels, node.Tags)...)
	return c.diff(engine.Update), nil
}

func imageField(s *server, node config.Node) engine.Field {
	return field("image", s.label(imageLabel), provider.WantedImage(node, s.label(imageLabel)))
}

// immutableFields compares what only a new server can be given.
func (u *upcloud) immutableFields(s *server, node config.Node) []engine.Field {
	image := imageField(s, node)
	if u.catalog != nil && image.From != image.To {
		if template, err := u.catalog.template(node.Image); err == nil && template.UUID == s.label(templateLabel) {
			image.From = image.To
		}
	}
	fields := []engine.Field{image, field("ssh.user", s.label(userLabel), node.SSH.User), field("userData", s.label(userDataLabel), provider.Digest(node.UserData))}
	if want := u.settings.RootDisk.Encrypted; want != nil {
		if root, ok := s.disks(u.storages)[rootDisk]; ok {
			fields = append(fields, field(rootEncryptionPath, strconv.FormatBool(root.Encrypted == client.Yes), strconv.FormatBool(*want)))
		}
	}
	return engine.Differing(fields...)
}

func sizeFields(s *server, node config.Node) []engine.Field {
	fields := []engine.Field{field("machine.type", s.Plan, cmp.Or(node.Machine.Type, client.CustomPlan))}
	if want := customSize(node.Machine); node.Machine.Type == "" {
		fields = append(fields,
			field("machine.cpu", strconv.Itoa(int(s.Cores)), strconv.Itoa(int(want.Cores))),
			field("machine.memory", showGi(s.Memory/1024), showGi(want.Memory/1024)))
	}
	return engine.Differing(fields...)
}

func (u *upcloud) compareDisks(c *changes, s *server, node config.Node) {
	have := s.disks(u.storages)
	names := slices.AppendSeq(slices.Collect(maps.Keys(have)), maps.Keys(node.Disks))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		storage, exists := have[name]
		size, wanted := wantedSize(node, name)
		at := diskPath(name)
		switch {
		case !wanted:
			c.Add("the disks", field(sizePath(name), showGi(storage.Size), ""))
			c.Destructive = c.Destructive || !u.retention(storage).Keep()
		case !exists || !s.holds(storage):
			c.Add("the disks", field(sizePath(name), "", showGi(max(size, storage.Size))))
		default:
			c.Add("the disks", field(sizePath(name), showGi(storage.Size), showGi(max(size, storage.Size))))
			c.Add("the disks", field(at+".keep", strconv.FormatBool(markedKeep(storage)), strconv.FormatBool(u.retention(storage).Keep())))
			c.Add("the disks", field(at+".server", storage.Labels.Get(serverLabel), s.label(tokenLabel)))
			// A disk's tags are shown only where they are not those of its server.
			if len(tagFields("tags", s.Labels.Labels, node.Tags)) == 0 {
				c.Add("the tags", tagFields(at+".tags", storage.Labels, node.Tags)...)
			}
		}
		if exists && s.needsStop(node, name, storage) {
			c.Disruption = stopsServer
		}
	}
}

func diskPath(name string) string {
	if name == rootDisk {
		return "machine.rootDisk"
	}
	return "disks." + name
}

func sizePath(name string) string {
	if name == rootDisk {
		return diskPath(name)
	}
	return diskPath(name) + ".size"
}
