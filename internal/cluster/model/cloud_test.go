package model_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

func TestAJoinedKubeletIsRestartedForItsCloudOnlyIfAnAddonNeedsThat(t *testing.T) {
	const flags = "image-credential-provider-bin-dir image-credential-provider-config provider-id"
	joined := kubeadm.Status{Done: true, HasKubeconfig: true}
	told := joined
	told.Kubelet = kubeadm.Values{"kubeletExtraArgs.provider-id": "aws:///eu-west-1a/i-1"}
	for name, test := range map[string]struct {
		status kubeadm.Status
		addon  config.Builtin
		want   string
	}{
		"new":                 {want: flags},
		"joined":              {status: joined},
		"joined with them":    {status: told, want: flags},
		"with storage":        {joined, config.Storage, flags},
		"with load balancers": {joined, config.LoadBalancer, "cloud-provider " + flags},
	} {
		file := &config.Cluster{Builtins: map[config.Builtin]bool{test.addon: true}}
		file.Provider.EC2 = &v1.EC2{}
		machine := &model.Machine{Observed: model.State{Status: test.status}}
		machine.Observed.Instance.ProviderID = "aws:///eu-west-1a/i-1"
		snapshot := &model.Snapshot{File: file}
		if got := strings.Join(slices.Sorted(maps.Keys(snapshot.View().KubeadmNode(machine).KubeletArgs)), " "); got != test.want {
			t.Errorf("%s: the flags are %q, want %q", name, got, test.want)
		}
	}
}
