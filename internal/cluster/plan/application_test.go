package plan

import (
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/cluster/model"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/kube"
)

func TestThePlanNamesThePoliciesThatTakeEffect(t *testing.T) {
	s := running(t, st.Small())
	s.API.Granted[kube.PodNetworkAgent], s.API.Policies = false, []string{"shop/deny-all"}
	s.expect(st.Small(), "update cluster/demo")
	if p := s.plan(st.Small()); len(p.warningsWith("traffic that they do not allow stops: shop/deny-all")) != 1 || p.byAddress["cluster/demo"].Disruption == "" {
		t.Errorf("the plan says %q and %+v", p.Warnings, p.byAddress["cluster/demo"].Diff)
	}
}

func TestLocalVolumesAreNamedWithTheMachineThatTakesThemAlong(t *testing.T) {
	s := running(t, st.Small())
	s.LocalVolumes = map[string][]kube.LocalVolume{
		"a": {{Name: "pvc-1", Claim: "shop/db", Path: "/var/lib/local-path/pvc-1"}}, "b": {{Name: "pvc-2", Claim: "shop/cache", Path: "/srv/b"}},
	}
	for _, p := range []*planned{s.plan(st.Small(), "a"), s.plan(strings.Replace(st.Small(), "a: {labels: {tier: web}}, ", "", 1))} {
		warnings, fields := p.warningsWith("are lost"), p.byAddress["machine/a"].Fields
		if len(warnings) != 1 || !strings.Contains(warnings[0], "a holds the local volumes of the claims shop/db") || fields[len(fields)-1].To != "(lost)" {
			t.Errorf("the plan says %q and %v", warnings, fields)
		}
	}
}

func TestARunningClusterGetsServingCertificatesOnlyForMetricsAndKeepsThem(t *testing.T) {
	without, with := st.HAWith(st.V134+", metrics: false"), st.HAWith(st.V134+", metrics: true")
	s := running(t, st.HAWith(st.V134+", kubeadm: {kubelet: {serverTLSBootstrap: false}}"))
	if traits := s.Settings(without).Traits; traits.ServingCertificates || traits.VerifiesKubelets {
		t.Errorf("without metrics it gets %+v", traits)
	}
	// Its API servers would refuse each kubelet until that has had its turn.
	if traits := s.Settings(with).Traits; !traits.ServingCertificates || traits.VerifiesKubelets {
		t.Errorf("with metrics it gets %+v", traits)
	}
	running(t, with).expect(without)
	if traits := empty(t).Settings(without).Traits; !traits.ServingCertificates || !traits.VerifiesKubelets {
		t.Errorf("a new cluster gets %+v", traits)
	}
}

func TestAPoolsKubeletAndSchedulableTouchOnlyTheirNodes(t *testing.T) {
	s := running(t, st.Small())
	s.expect(strings.Replace(st.Small(), "b: {}", "b: {kubelet: {maxPods: 200}}", 1), "update node/b")
	schedulable := strings.Replace(st.Small(), "role: control-plane", "role: control-plane, schedulable: true", 1)
	s.expect(schedulable, "update node/c1")
	if change := s.plan(schedulable).byAddress["node/c1"]; change.Disruption != "" || !strings.HasPrefix(change.Fields[0].Path, "taints."+model.ControlPlaneRole) {
		t.Errorf("the change is %+v", change.Diff)
	}
}
