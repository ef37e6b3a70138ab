package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/kube"
)

// Problemf adds what makes the cluster unhealthy.
func (s *Status) Problemf(format string, args ...any) {
	s.Healthy, s.Problems = false, append(s.Problems, fmt.Sprintf(format, args...))
}

// Warnf adds what needs attention in a cluster that works.
func (s *Status) Warnf(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// LacksAPI says why the API could not be asked.
func (s *Status) LacksAPI(why string) {
	s.Problem = why
	s.Problemf("%s", why)
}

// Redact passes all text that may quote a machine or a server through redact.
func (s *Status) Redact(redact func(string) string) {
	s.Problem = redact(s.Problem)
	for _, texts := range [][]string{s.Problems, s.Warnings} {
		for i := range texts {
			texts[i] = redact(texts[i])
		}
	}
	for i := range s.Nodes {
		s.Nodes[i].Problem = redact(s.Nodes[i].Problem)
	}
	if s.Backup != nil {
		s.Backup.Failure = redact(s.Backup.Failure)
	}
	for i := range s.Etcd {
		s.Etcd[i].Problem = redact(s.Etcd[i].Problem)
	}
}

// UnknownWithoutAPI is the problem of a node about which nothing else is wrong.
const UnknownWithoutAPI = "unknown without the API"

// CheckNodes judges s.Nodes, and completes them from their Node objects. A skipped node need not be ready.
func (s *Status) CheckNodes(registered map[string]kube.Node, skipped func(name string) bool) {
	var notReady, pressed, cordoned, left []string
	for i := range s.Nodes {
		node, object := &s.Nodes[i], registered[s.Nodes[i].Name]
		node.Cordoned, node.Pressure = object.Unschedulable, object.Pressure
		if skipped(node.Name) {
			continue
		}
		if !node.Ready && node.Problem != UnknownWithoutAPI {
			notReady = append(notReady, fmt.Sprintf("%s (%s)", node.Name, node.Problem))
		}
		if node.Pressure != "" {
			pressed = append(pressed, fmt.Sprintf("%s (%s)", node.Name, node.Pressure))
		}
		if object.CordonedByStrake {
			left = append(left, node.Name)
		} else if node.Cordoned {
			cordoned = append(cordoned, node.Name)
		}
	}
	ifAny(s.Problemf, "not ready: %s. `strake plan` shows what apply would repair", notReady)
	ifAny(s.Problemf, "the kubelet evicts pods on %s. Free what it lacks, or give the node more", pressed)
	ifAny(s.Warnf, "cordoned by Strake: %s. Unless a command is still running, run `strake apply`", left)
	ifAny(s.Warnf, "cordoned: %s. `kubectl uncordon NODE` lets pods back", cordoned)
}

func ifAny(say func(string, ...any), format string, items []string) {
	if len(items) > 0 {
		say(format, FirstFew(items))
	}
}

// CheckSystem judges the workloads of kube-system. Each of required has to exist. What a node that is not Ready explains
// is left to that node's own problem.
func (s *Status) CheckSystem(workloads, required []kube.SystemWorkload, nodes map[string]kube.Node) {
	var down int32
	for _, node := range nodes {
		if !node.Ready {
			down++
		}
	}
	for _, want := range required {
		i := slices.IndexFunc(workloads, want.Is)
		if i < 0 {
			s.Problemf("kube-system has no %s %s. Run `strake apply`", want.Kind, want.Name)
		} else if workloads[i].Wanted == 0 {
			s.Problemf("the %s %s in kube-system runs no pod. Run `strake apply`", want.Kind, want.Name)
		}
	}
	for _, w := range workloads {
		switch {
		case w.Available >= w.Wanted:
		case w.Kind == kube.KindStaticPod && !nodes[w.Node].Ready, w.Kind == kube.KindDaemonSet && w.Wanted-w.Available <= down:
		case w.Kind == kube.KindDaemonSet, w.Available == 0:
			s.Problemf("%s", shortfall(w))
		default:
			// The other replicas do its work.
			s.Warnf("%s", shortfall(w))
		}
	}
}

func shortfall(w kube.SystemWorkload) string {
	text, kind := fmt.Sprintf("the %s %s has %d of %d pods available", w.Kind, w.Name, w.Available, w.Wanted), strings.ToLower(w.Kind)
	if w.Kind == kube.KindStaticPod {
		text, kind = fmt.Sprintf("the %s %s is not Ready", w.Kind, w.Name), "pod"
	}
	if w.Why != "" {
		text += ": " + w.Why
	}
	return fmt.Sprintf("%s. See `kubectl -n kube-system describe %s %s`", text, kind, w.Name)
}

// CoreDNS is the workload that serves the cluster's names.
func CoreDNS() kube.SystemWorkload {
	return kube.SystemWorkload{Kind: kube.KindDeployment, Name: "coredns"}
}

// RequiredWorkloads returns what kubeadm puts into kube-system for this file, with the static pods of Ready control planes.
func (v View) RequiredWorkloads(nodes map[string]kube.Node) (required []kube.SystemWorkload) {
	for _, m := range v.ControlPlanes() {
		for _, component := range kube.Components() {
			if name := m.Config.Name; nodes[name].Ready {
				required = append(required, kube.SystemWorkload{Kind: kube.KindStaticPod, Name: component + "-" + name})
			}
		}
	}
	settings := v.Settings.System()
	if settings["cluster.dns.disabled"] != "true" {
		required = append(required, CoreDNS())
	}
	if settings["cluster.proxy.disabled"] != "true" {
		required = append(required, kube.SystemWorkload{Kind: kube.KindDaemonSet, Name: "kube-proxy"})
	}
	return required
}
