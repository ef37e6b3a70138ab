package model_test

import (
	"net/netip"
	"testing"

	"github.com/strake-k8s/strake/internal/cluster/model"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestAnEtcdMemberThatIsStillJoiningIsAskedToo(t *testing.T) {
	s := st.Running(t, st.HA())
	s.Hosts["c2"].Status = kubeadm.Status{Began: true}
	_, snapshot := s.MustObserve(st.HA())
	if asked, joined := len(snapshot.View().EtcdMachines()), len(snapshot.View().ControlPlanes()); asked != 3 || joined != 2 {
		t.Fatalf("%d are asked, and %d hold the cluster", asked, joined)
	}
}

func TestEtcdGoesBackAMinorVersionOnlyIfNoDataIsConverted(t *testing.T) {
	old, unconverted := etcd.Versions{Server: "3.6.16", Storage: "3.6.0"}, etcd.Versions{Server: "3.7.3", Storage: "3.6.0"}
	converted := etcd.Versions{Server: "3.7.3", Storage: "3.7.0"}
	for name, c := range map[string]struct {
		// The first is of the member in question. A zero one does not answer.
		answers []etcd.Versions
		want    bool
	}{
		"a healthy member among old ones": {[]etcd.Versions{unconverted, old, old}, true},
		"a broken first member":           {[]etcd.Versions{{}, old, old}, true},
		"a broken last member":            {[]etcd.Versions{{}, unconverted, unconverted}, true},
		"about to convert":                {[]etcd.Versions{unconverted, unconverted, unconverted}, false},
		"converted":                       {[]etcd.Versions{{}, converted, unconverted}, false},
		"no answer":                       {nil, false},
	} {
		seen := st.Running(t, st.HA()).API.Etcd
		seen.Versions, seen.Healthy = map[netip.Addr]etcd.Versions{}, map[uint64]bool{}
		for i, answer := range c.answers {
			if answer.Server != "" {
				seen.Versions[seen.Members[i].PeerAddress], seen.Healthy[seen.Members[i].ID] = answer, true
			}
		}
		if got := seen.CanGoBack(seen.Members[0].PeerAddress, "3.6.16-0"); got != c.want {
			t.Errorf("%s: it goes back: %t", name, got)
		}
	}
}

func TestABackupIsRestoredOnlyUnderAnEtcdThatCanReadIt(t *testing.T) {
	view := func(text string) model.View {
		_, snapshot := st.Empty(t).MustObserve(text)
		return snapshot.View()
	}
	taken := view(st.WithBundle(st.HA(), "from: upstream")).Settings.ControlPlane()
	testenv.WantError(t, view(st.WithBundle(st.HA(), "from: packages")).CheckRestoredEtcd(taken), "3.6.16-0", "3.5.16-0", "cannot be downgraded")
	st.Must(t, view(st.WithEtcdTag(st.V134, "3.6.99-0")).CheckRestoredEtcd(taken))
}
