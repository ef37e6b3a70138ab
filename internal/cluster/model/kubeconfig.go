package model

import (
	"time"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
)

// KubeconfigRequest says whose kubeconfig is wanted. The zero value asks for the administrator's.
type KubeconfigRequest struct {
	// As is for EKS.
	As provider.Identity
	// User, if set, gets a new certificate.
	User *kube.User
	// Server, if set, is the URL at which the API is to be reached.
	Server string
}

// Check refuses what no cluster would grant.
func (r KubeconfigRequest) Check() error {
	if r.Server != "" {
		if err := kube.CheckServer(r.Server); err != nil {
			return err
		}
	}
	if r.User == nil {
		return nil
	}
	return r.User.Check()
}

// Kubeconfig is one with its credentials.
type Kubeconfig struct {
	Data []byte
	// Context is the name of its only context.
	Context string
	// ClusterID is for marking what is merged. It is empty for a cluster from before ids.
	ClusterID string
	// Ends is when a person's certificate does.
	Ends time.Time
}
