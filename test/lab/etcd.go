package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
)

// AskEtcd calls etcd's own gateway on a control plane, with kubectl, since a node need not have curl.
func (l Lab) AskEtcd(ctx context.Context, node, call, body string) (string, error) {
	return l.Run(ctx, "ssh", node, "--", fmt.Sprintf("pki=/etc/kubernetes/pki/etcd; echo '%s' | sudo kubectl --kubeconfig /dev/null "+
		"--server https://127.0.0.1:2379 --certificate-authority $pki/ca.crt --client-certificate $pki/healthcheck-client.crt "+
		"--client-key $pki/healthcheck-client.key create --raw /v3/%s -f -", body, call))
}

// EtcdMembers returns each member as "NAME [PEER URLS] LEARNER", sorted.
func (l Lab) EtcdMembers(ctx context.Context, node string) ([]string, error) {
	output, err := l.AskEtcd(ctx, node, "cluster/member/list", "{}")
	if err != nil {
		return nil, err
	}
	var list struct {
		Members []struct {
			Name      string
			PeerURLs  []string
			IsLearner bool
		}
	}
	err = json.Unmarshal([]byte(output), &list)
	var members []string
	for _, member := range list.Members {
		members = append(members, fmt.Sprint(member.Name, " ", member.PeerURLs, member.IsLearner))
	}
	slices.Sort(members)
	return members, err
}
