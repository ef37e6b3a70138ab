package agent

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"time"

	"github.com/strake-k8s/strake/internal/kube/backup/archive"
	kubeadm "github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// contents reads all of a backup but the snapshot.
func (s *scheduler) contents(ctx context.Context, key Key, nodes []byte) (archive.Contents, error) {
	files, err := kubeadm.ReadPKI.Call(ctx, s.host, rpc.None{})
	if err != nil {
		return archive.Contents{}, err
	}
	report, err := kubeadm.Status.Call(ctx, s.host, rpc.None{})
	if err != nil {
		return archive.Contents{}, err
	}
	settings, err := runningSettings(report)
	if err != nil {
		return archive.Contents{}, err
	}
	files[archive.SettingsFile], _ = json.Marshal(settings) // Strings always encode.
	files[archive.NodesFile] = nodes
	key.AddTo(files)
	return archive.Contents{Cluster: s.Cluster, KubernetesVersion: settings["version"], Time: time.Now(), Files: files}, nil
}

// runningSettings returns the recorded settings with the versions that run, which are ahead during an upgrade.
func runningSettings(report kubeadm.Report) (settings map[string]string, _ error) {
	if json.Unmarshal([]byte(report.Record.ControlPlane), &settings) != nil || settings == nil {
		return nil, errors.New("this control plane has no record of its settings: run `strake apply`")
	}
	if tag := regexp.MustCompile(`:v(\d+\.\d+\.\d+)`).FindStringSubmatch(report.APIServerImage); tag != nil {
		settings["version"] = tag[1]
	}
	const etcdTag = "cluster.etcd.local.imageTag"
	if tag := regexp.MustCompile(`^[^@]+:(\w[\w.-]*)(@.+)?$`).FindStringSubmatch(report.EtcdImage); tag != nil && settings[etcdTag] != "" && !report.EtcdNeverRan {
		settings[etcdTag] = tag[1]
	}
	return settings, nil
}
