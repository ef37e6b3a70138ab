package plan

import (
	"errors"
	"testing"

	"github.com/strake-k8s/strake/internal/cluster/model"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/drift"
)

// drifted returns an object that differs at paths, or is missing if there are none.
func drifted(kind, name string, paths ...string) model.DriftedObject {
	o := model.DriftedObject{Ref: model.ObjectRef{Kind: kind, Name: name}, Missing: len(paths) == 0}
	if o.Part = drift.PartOf(o.Ref); kind == "Deployment" || kind == "DaemonSet" {
		o.Ref.Group = "apps"
	}
	for _, path := range paths {
		o.Fields = append(o.Fields, engine.Field{Path: path, From: "1", To: "2"})
	}
	return o
}

func withDrift(t *testing.T, objects ...model.DriftedObject) scenario {
	s := running(t, st.HA())
	s.API.Objects.Drifted = objects
	return s
}

const qps = "cluster.controllerManager.extraArgs.kube-api-qps"

func TestObjectsAreRepairedBeforeAJoinAndAwaitedAfter(t *testing.T) {
	s := withDrift(t, drifted("Deployment", "coredns"), drifted("ConfigMap", "kubeadm-config", qps))
	s.expect(st.HA(), "create object/deployment/coredns", "update object/configmap/kubeadm-config", "update system/demo")
	timelineOf(t, s, st.File(st.V134, st.Planes("c1: {}, c2: {}, c3: {}"), st.Workers("a: {}, b: {}, c: {}"))).
		inOrder(t, "update object/configmap/kubeadm-config", "create object/deployment/coredns", "create node/c", "update system/demo")
}

func TestAChangeOfSettingsIsNoDrift(t *testing.T) {
	file := st.HAWith(st.V134 + ", kubeadm: {kubelet: {maxPods: 150}, kubeProxy: {mode: nftables}}")
	p := withDrift(t,
		drifted("ConfigMap", "kube-proxy", "kubeProxy.mode"), drifted("ConfigMap", "kubelet-config", "kubelet.maxPods", "kubelet.cgroupDriver"),
	).plan(file)
	if p.changes("object/configmap/kube-proxy") {
		t.Error("the new mode of kube-proxy shows as drift")
	}
	if fields := p.byAddress["object/configmap/kubelet-config"].Fields; len(fields) != 1 || fields[0].Path != "kubelet.cgroupDriver" {
		t.Errorf("kubelet-config differs in %v", fields)
	}
}

func TestNoRepairUpgradesKubeProxyAheadOfItsTurn(t *testing.T) {
	s := withDrift(t, drifted("DaemonSet", "kube-proxy", "spec.template.spec.containers.kube-proxy.image"))
	s.API.System = s.Settings(st.HAWith(st.V133)).System()
	s.expect(st.HA(), "update system/demo")
}

func TestRepairsGoOnWithANodeDownUnlessTheyBringSettings(t *testing.T) {
	s := withDrift(t, drifted("Deployment", "coredns"), drifted("ConfigMap", "kubelet-config"))
	s.CutOff("b", errNoRoute)
	p := s.plan(st.HAWith(st.V134 + ", kubeadm: {kubelet: {maxPods: 150}}"))
	if !p.changes("object/deployment/coredns") || p.changes("object/configmap/kubelet-config") || p.changes("system/demo") {
		t.Errorf("the plan is %v", p.forEngine(t, nil).Changes)
	}
}

func TestTheRepairOfThePodNetworksRoleWarnsOfPolicies(t *testing.T) {
	s := withDrift(t, drifted("ClusterRole", model.PodNetworkRole))
	s.API.Granted[kube.PodNetworkAgent], s.API.Policies = false, []string{"shop/deny"}
	s.expect(st.HA(), "create object/clusterrole/strake:pod-network")
	if p := s.plan(st.HA()); len(p.warningsWith("shop/deny")) != 1 || p.byAddress["object/clusterrole/strake:pod-network"].Disruption == "" {
		t.Errorf("the warnings are %q", p.Warnings)
	}
}

func TestObjectsThatWereNotComparedAreNamed(t *testing.T) {
	s := withDrift(t)
	s.API.Objects.Err = errors.New("kubeadm is gone")
	if p := s.plan(st.HA()); len(p.warningsWith("were not compared: kubeadm is gone")) != 1 {
		t.Errorf("the warnings are %q", p.Warnings)
	}
}

func TestAnAdministratorWithNoRightsGetsThemFirst(t *testing.T) {
	_, snapshot := running(t, st.HA()).MustObserve(st.HA())
	snapshot.API, snapshot.APIErr = nil, model.ErrNoRights
	p, err := Build(snapshot, Request{Until: engine.Addons, Addons: noAddons{}})
	st.Must(t, err)
	steps := model.Filter(p.Changes, func(c *model.Change) bool { return c.Layer == engine.Kubernetes })
	if len(steps) != 1 || steps[0].Up != (model.RestoreRights{}) || !p.Partial {
		t.Errorf("the plan has %v, and is partial: %t", steps, p.Partial)
	}
}
