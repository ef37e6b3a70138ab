// Package policy enforces NetworkPolicy for the pods of one node, with nftables.
//
// Compile turns the cluster's policies, pods and namespaces into rules for that node, and Table puts those in the kernel.
// Each node filters what its own pods send and receive, so a connection has to pass on both of its nodes.
package policy

import (
	"encoding/json"
	"net/netip"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/node/apiclient"
)

// Labels are those of a pod or a namespace.
type Labels map[string]string

// Selector is a label selector. The zero value matches everything.
type Selector struct {
	MatchLabels      Labels
	MatchExpressions []struct {
		Key, Operator string
		Values        []string
	}
}

func (s Selector) matches(labels Labels) bool {
	for key, want := range s.MatchLabels {
		if value, has := labels[key]; !has || value != want {
			return false
		}
	}
	for _, e := range s.MatchExpressions {
		value, has := labels[e.Key]
		in := has && slices.Contains(e.Values, value)
		holds := e.Operator == "In" && in || e.Operator == "NotIn" && !in || e.Operator == "Exists" && has || e.Operator == "DoesNotExist" && !has
		if !holds {
			return false
		}
	}
	return true
}

// Policy is a NetworkPolicy. The API server has filled in its types and protocols.
type Policy struct {
	Namespace       string
	PodSelector     Selector
	PolicyTypes     []string
	Ingress, Egress []Allowance
}

// Allowance is one ingress or egress rule of a policy. With no peers or no ports, it allows all of them.
type Allowance struct {
	From, To []Peer
	Ports    []Port
}

// Peer is a block of addresses, or the pods that two selectors pick.
type Peer struct {
	PodSelector, NamespaceSelector *Selector
	IPBlock                        *Block
}

// Block is a range with some parts left out.
type Block struct {
	CIDR   string
	Except []string
}

// Port is a protocol with all of its ports, one, a range, or the one that a pod has under a name.
type Port struct {
	Protocol string
	Port     NumberOrName
	EndPort  uint16
}

// NumberOrName has one of its fields, or neither.
type NumberOrName struct {
	Number uint16
	Name   string
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *NumberOrName) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &p.Name)
	}
	return json.Unmarshal(data, &p.Number)
}

type policyObject struct {
	Metadata apiclient.Metadata
	Spec     Policy
}

func (o policyObject) Reduce() (apiclient.Metadata, Policy, bool) {
	o.Spec.Namespace = o.Metadata.Namespace
	return o.Metadata, o.Spec, true
}

type namespaceObject struct{ Metadata apiclient.Metadata }

func (o namespaceObject) Reduce() (apiclient.Metadata, Labels, bool) {
	return o.Metadata, o.Metadata.Labels, true
}

// Pod is a pod on the pod network that has not finished.
type Pod struct {
	Namespace, Node string
	// UID is the one by which its kubelet knows it.
	UID     string
	Created time.Time
	Labels  Labels
	// Address is not valid until the pod has started.
	Address netip.Addr
	Ports   []NamedPort
}

// NamedPort is a port of one of a pod's containers.
type NamedPort struct {
	Name, Protocol string
	ContainerPort  uint16
}

type podObject struct {
	Metadata struct {
		apiclient.Metadata
		CreationTimestamp time.Time
		Annotations       struct {
			StaticUID string `json:"kubernetes.io/config.mirror"`
		}
	}
	Spec struct {
		NodeName                   string
		HostNetwork                bool
		Containers, InitContainers []struct{ Ports []NamedPort }
	}
	Status struct{ Phase, PodIP string }
}

func (o podObject) Reduce() (apiclient.Metadata, *Pod, bool) {
	m := o.Metadata
	pod := &Pod{Namespace: m.Namespace, Node: o.Spec.NodeName, UID: m.UID, Created: m.CreationTimestamp, Labels: m.Labels}
	if m.Annotations.StaticUID != "" {
		pod.UID = m.Annotations.StaticUID
	}
	if address, _ := netip.ParseAddr(o.Status.PodIP); address.Is4() {
		pod.Address = address
	}
	for _, container := range slices.Concat(o.Spec.Containers, o.Spec.InitContainers) {
		for _, port := range container.Ports {
			if port.Name != "" {
				pod.Ports = append(pod.Ports, port)
			}
		}
	}
	// A pod that has finished still shows its address, which the next pod may have by now.
	return m.Metadata, pod, !o.Spec.HostNetwork && o.Spec.NodeName != "" && o.Status.Phase != "Succeeded" && o.Status.Phase != "Failed"
}
