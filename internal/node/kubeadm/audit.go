package kubeadm

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"path"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
)

const (
	auditPolicyFlag = "audit-policy-file"
	auditLogFlag    = "audit-log-path"
	// AuditLog is where each API server writes its own.
	AuditLog = "/var/log/kubernetes/audit/audit.log"
)

//go:embed audit-policy.yaml
var defaultAuditPolicy string

// HasOwnAudit reports whether a file gives the API servers a policy by their flag. Its events may not be meant for a disk.
func HasOwnAudit(file *config.Cluster) bool { return hasServerFlag(file, auditPolicyFlag) }

// Audits reports whether an API server with these values has a policy that Strake put there.
func (v Values) Audits() bool {
	return strings.HasPrefix(v[pathServerArgs+auditPolicyFlag], agent.AuditPolicyPrefix)
}

// auditPolicy returns the policy and its path. As with the OIDC issuer's CA, the path follows the content.
func (s *Settings) auditPolicy() (path, content string) {
	content = defaultAuditPolicy
	if audit := s.file.Kubernetes.APIServer.Audit; audit != nil && audit.Policy != "" {
		content = audit.Policy
	}
	return fmt.Sprintf("%s%.4x.yaml", agent.AuditPolicyPrefix, sha256.Sum256([]byte(content))), content
}

// withAudit adds the log to the API server's section. It takes at most 500 MB of the disk.
func (s *Settings) withAudit(apiServer object) object {
	if !s.Audits {
		return apiServer
	}
	policy, _ := s.auditPolicy()
	audit := object{"extraArgs": []any{
		arg(auditPolicyFlag, policy), arg(auditLogFlag, AuditLog),
		arg("audit-log-maxage", "30"), arg("audit-log-maxsize", "100"), arg("audit-log-maxbackup", "4"),
	}}
	if dir := path.Dir(AuditLog); !hasServerFlag(s.file, auditLogFlag) {
		audit["extraVolumes"] = []any{object{"name": "strake-audit-log", "hostPath": dir, "mountPath": dir, "pathType": "DirectoryOrCreate"}}
	}
	return merge(apiServer, audit)
}
