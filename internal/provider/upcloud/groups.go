package upcloud

import (
	"cmp"
	"context"
	"maps"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

// controlPlaneGroup is there for a single control plane too, since a server is placed only as it starts.
const controlPlaneGroup = "control-plane"

func groupAddress(name string) engine.Address { return engine.At("server-group", name) }

// groupOf returns the name of a node's server group, or "".
func groupOf(settings *v1.UpCloud, node config.Node) string {
	for name, group := range settings.ServerGroups {
		if selects(group.Pools, group.Nodes, node) {
			return name
		}
	}
	if node.ControlPlane() {
		return controlPlaneGroup
	}
	return ""
}

func (u *upcloud) groupUUID(node config.Node) string {
	u.mu.Lock()
	defer u.mu.Unlock()
	if name := groupOf(u.settings, node); name != "" {
		return u.groups[name].UUID
	}
	return ""
}

// groupNamed returns the name of a group of the cluster's, or "" for any other.
func (u *upcloud) groupNamed(uuid string) string {
	u.mu.Lock()
	defer u.mu.Unlock()
	for name, group := range u.groups {
		if group.UUID == uuid {
			return name
		}
	}
	return ""
}

func (u *upcloud) groupResources(nodes []config.Node) []engine.Resource {
	wanted := map[string]bool{}
	for name := range u.groups {
		wanted[name] = false
	}
	for _, node := range nodes {
		if name := groupOf(u.settings, node); name != "" {
			wanted[name] = true
		}
	}
	var resources []engine.Resource
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		resources = append(resources, u.groupResource(name, wanted[name]))
	}
	return resources
}

func (u *upcloud) groupResource(name string, wanted bool) engine.Resource {
	have, tags := u.groups[name], u.Cluster.Defaults.Tags
	toAPI := map[v1.UpCloudAntiAffinity]string{v1.AntiAffinityStrict: "strict", v1.AntiAffinityBestEffort: client.Yes, v1.AntiAffinityNone: client.No}
	policy := cmp.Or(u.settings.ServerGroups[name].AntiAffinity, v1.AntiAffinityBestEffort)
	want := client.Group{Title: u.title(name), AntiAffinity: toAPI[policy]}
	r := engine.Resource{Address: groupAddress(name), Layer: engine.Infrastructure, Identity: have.UUID}
	switch {
	case !wanted:
		r.Diff = engine.Diff{Action: engine.Delete, Reason: "no node is in it"}
		r.Down = func(ctx context.Context, step *engine.Step) error {
			return u.retry(ctx, step, func(ctx context.Context) error { return u.api.DeleteGroup(ctx, have.UUID) })
		}
	case have.UUID == "":
		r.Diff = engine.Diff{Action: engine.Create, Fields: []engine.Field{field("antiAffinity", "", string(policy))}}
		r.Up = func(ctx context.Context, step *engine.Step) error {
			want.Labels.Labels = u.relabel(nil, marks{tokenLabel: step.Token, nameLabel: name}, tags)
			made, err := create(ctx, u, step, step.Token, u.api.Groups, func(ctx context.Context) (client.Group, error) {
				return u.api.CreateGroup(ctx, want)
			})
			if err == nil {
				u.mu.Lock()
				defer u.mu.Unlock()
				u.groups[name] = made
			}
			return err
		}
	default:
		var c changes
		for option, word := range toAPI {
			if word == have.AntiAffinity {
				c.Add("the anti-affinity", field("antiAffinity", string(option), string(policy)))
			}
		}
		c.Add("the tags", tagFields("tags", have.Labels.Labels, tags)...)
		r.Diff = c.diff(engine.Update)
		want.Labels.Labels = u.relabel(have.Labels.Labels, nil, tags)
		r.Up = func(ctx context.Context, step *engine.Step) error {
			return u.retry(ctx, step, func(ctx context.Context) error { return u.api.ChangeGroup(ctx, have.UUID, want) })
		}
	}
	return r
}

// regroup moves a server to its node's group. Where the node has none, a group of someone else's making stays.
func (u *upcloud) regroup(ctx context.Context, step *engine.Step, s *server, node config.Node) error {
	want := u.groupUUID(node)
	if s.Group == want || want == "" && u.groupNamed(s.Group) == "" {
		return nil
	}
	return u.until(ctx, step, s, func() bool { return s.Group == want }, func(ctx context.Context) error {
		if s.Group != "" {
			if err := u.api.LeaveGroup(ctx, s.Group, s.UUID); err != nil {
				return err
			}
		}
		if want == "" {
			return nil
		}
		return u.api.JoinGroup(ctx, want, s.UUID)
	})
}
