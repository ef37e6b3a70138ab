package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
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
		const edited = WorkDir + "/etcd.yaml"
		if err := writeWork(edited, string(manifest)); err != nil {
			return err
		}
		if err := h.restartPods(ctx, map[string]string{etcd: edited}, Swap{Restart: []string{etcd}}); err != nil {
			return err
		}
		return record(controlPlaneValues, r.Values, EtcdManifest)
	})
}
