package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/strake-k8s/strake/internal/node/stage/ctr"
	"github.com/strake-k8s/strake/internal/node/system"
)

// QuotaRequest changes etcd's quota and nothing else, with no help from the API.
type QuotaRequest struct {
	Bytes int64
	// Values are the control plane's settings with that quota.
	Values string
}

var (
	quotaLine   = regexp.MustCompile(`(?m)^ *- --quota-backend-bytes=.*\n`)
	commandLine = regexp.MustCompile(`(?m)^( *- )etcd\n`)
)

// setEtcdQuota edits the manifest, since kubeadm would also put the file's other changes into it.
func (h handlers) setEtcdQuota(ctx context.Context, r QuotaRequest) error {
	return h.inSession(Setup{}, func(*session) error {
		manifest, err := os.ReadFile(EtcdManifest)
		if err != nil {
			return err
		}
		if !commandLine.Match(manifest) {
			return errors.New(EtcdManifest + " does not start etcd as kubeadm has it: set --quota-backend-bytes there by hand")
		}
		manifest = commandLine.ReplaceAll(quotaLine.ReplaceAll(manifest, nil), fmt.Appendf(nil, "${0}${1}--quota-backend-bytes=%d\n", r.Bytes))
		outgoing, err := ctr.SystemContainers(ctx, etcd)
		if err != nil {
			return err
		}
		if err := system.WriteFile(EtcdManifest, manifest, 0o600); err != nil {
			return err
		}
		if err := h.replace(ctx, outgoing); err != nil {
			return err
		}
		return record(controlPlaneValues, r.Values, EtcdManifest)
	})
}
