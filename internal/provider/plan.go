package provider

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/cost"
)

// Planner is what every provider has. It touches only the objects that Env.Owner owns.
type Planner interface {
	// Observe reads all that carries the cluster's name, in bulk, asks Env.Owner about each object, and changes nothing.
	// Of the request it uses only Until and Destroy, which say how much has to be read. All other methods work from
	// the latest observation.
	Observe(ctx context.Context, request Request) (Observation, error)
	// Plan compares the observation with the file. It contacts nothing and keeps nothing, so it may be called any
	// number of times, with any requests. An error refuses the plan.
	Plan(request Request) (Changes, error)
}

// Request is what a provider is asked to plan.
type Request struct {
	// Until is the last layer of the plan. A managed provider asks the cluster's API only if it reaches Kubernetes.
	Until engine.Layer
	// Destroy asks for the deletion of all that Strake made, except what Nodes need.
	Destroy bool
	// Replace names a managed provider's pools or nodes to replace although they fit the file. An unknown name is an error.
	Replace []string

	// Nodes are those that stay: the file's, or in a destroy the skipped ones. Leaving are those whose machines go. One
	// that has left the file has only its name, pool and role. A managed provider gets neither, and reads the file's pools.
	Nodes, Leaving []config.Node
}

// NothingStays reports whether no machine is left to need a network or anything else that machines share.
func (r Request) NothingStays() bool { return len(r.Nodes) == 0 }

// EachMachine returns Changes.Machines, given what to plan for one node.
func (r Request) EachMachine(plan func(config.Node) MachinePlan) map[string]MachinePlan {
	machines := make(map[string]MachinePlan, len(r.Nodes)+len(r.Leaving))
	for _, nodes := range [][]config.Node{r.Nodes, r.Leaving} {
		for _, node := range nodes {
			machines[node.Name] = plan(node)
		}
	}
	return machines
}

// Changes are a provider's part of a plan.
type Changes struct {
	// Resources are all that the provider manages, changed or not, other than a Provider's machines.
	Resources []engine.Resource
	// Machines has what a Provider adds to the change of each machine, by node. A node may be missing.
	Machines map[string]MachinePlan
	Warnings []string
	// Kept names what a destroy leaves: "the volume vol-1 of web-1, which has keep".
	Kept []string
	// Bill is what a cloud bills before and after the plan. It is nil where nothing is billed.
	Bill *cost.Bill

	// The rest is set only by managed providers.

	// Addons are the provider's own, by name, for a plan that reaches the add-ons and is not Partial. They join the file's.
	Addons map[string]Addon
	// Serving are the resources that must be up before add-ons are installed.
	Serving []engine.Address
	// Fresh says that the cluster is made or replaced by this plan, so that no add-on is in it.
	Fresh bool
	// Partial says that the plan only brings the cluster back, so that apply plans again after it.
	Partial bool
	// KeepState says that a destroy leaves something which only the state can find again.
	KeepState bool
}

// Warnf adds a warning.
func (c *Changes) Warnf(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

// MachinePlan is what a provider knows about a node's machine beyond the file.
type MachinePlan struct {
	// Needs are the resources that the machine depends on.
	Needs []engine.Address
	// Fields show what a reviewer needs of a new machine: its type and zone, who can reach it, and its disks.
	Fields []engine.Field
	// Exclusive says that the node has something that only one machine can hold, so that a replacement has to delete
	// the old one first.
	Exclusive bool
}

// Addon is an add-on that a provider brings. It has Helm or Objects.
type Addon struct {
	v1.Addon

	Objects []map[string]any
	// Stamp, if set, adds to each of Objects what must stay out of a plan's digest, such as the cluster's id.
	Stamp func(*unstructured.Unstructured) error
}
