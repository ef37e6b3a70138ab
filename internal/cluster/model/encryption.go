package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// Reencrypt brings every API server and every Secret to one key: none if encryption is to be off, and else the newest.
type Reencrypt struct {
	op
	// Rotate makes a new key first, unless the cluster is on its way to one.
	Rotate bool
}

// EncryptionAddress is that of the Secrets' keys.
func (v View) EncryptionAddress() engine.Address { return engine.At("encryption", v.File.Name) }

// origins returns the settings that a cluster's defaults follow, as they were observed: those of the backup that is being
// restored, or else the control planes'. A new cluster has none.
func (v View) origins() (origins []kubeadm.Values) {
	if v.Restoring != nil {
		return []kubeadm.Values{kubeadm.ParseValues(string(v.Restoring.Files[BackupSettingsFile]))}
	}
	for _, m := range v.View().ControlPlanes() {
		origins = append(origins, m.Observed.Status.ControlPlane)
	}
	return origins
}

// newOrHas reports whether the cluster is new, or has a setting on any control plane.
func (v View) newOrHas(setting func(kubeadm.Values) bool) bool {
	origins := v.origins()
	return len(origins) == 0 || slices.ContainsFunc(origins, setting)
}

// WantsEncryption reports whether Secrets are to be encrypted with Strake's keys.
func (v View) WantsEncryption() bool {
	return !kubeadm.HasOwnEncryption(v.File) && *cmp.Or(v.File.Kubernetes.SecretsEncryption, new(v.newOrHas(kubeadm.Values.Encrypts)))
}

// wantsAudit reports whether the API servers are to keep Strake's audit log.
func (v View) wantsAudit() bool {
	if audit := v.File.Kubernetes.APIServer.Audit; audit != nil {
		return *audit.Enabled && !kubeadm.HasOwnAudit(v.File)
	}
	return v.newOrHas(kubeadm.Values.Audits) && !kubeadm.HasOwnAudit(v.File)
}

// AllKeys returns every key that a control plane has, or that the backup has which is being restored.
func (v View) AllKeys() (all kubeadm.Keyring) {
	if v.Restoring != nil {
		all, _ = kubeadm.KeyringIn(v.Restoring.Files) // CheckEncryption refuses one that cannot be read.
		return all
	}
	for _, m := range v.ControlPlanes() {
		all = all.With(v.State(m).Status.Keys.All()...)
	}
	return all
}

// needsKeys reports whether Secrets may be stored with a key that only Strake's flag lets an API server find.
func (v View) needsKeys() bool {
	if v.Restoring != nil {
		return v.AllKeys().Newest().Encrypts()
	}
	return slices.ContainsFunc(v.ControlPlanes(), func(m *Machine) bool {
		status := v.State(m).Status
		return status.Keys.All().Newest().Encrypts() || status.ControlPlane.Encrypts() && !status.Keys.Surely(func(r kubeadm.Keyring) bool { return len(r) > 0 })
	})
}

// HasOneKey reports whether every control plane reads the keys and has just one, the same. No change of keys is then under way.
func (v View) HasOneKey() bool {
	newest := v.AllKeys().Newest()
	return !slices.ContainsFunc(v.ControlPlanes(), func(m *Machine) bool {
		status := v.State(m).Status
		return !status.ControlPlane.Encrypts() || !status.Keys.Surely(func(r kubeadm.Keyring) bool { return r.IsOnly(newest) })
	})
}

// ForeignKeys returns an error if a control plane's keys were not written by Strake.
func (v View) ForeignKeys() error {
	for _, m := range v.ControlPlanes() {
		if err := v.State(m).Status.Keys.Err; err != nil {
			return fmt.Errorf("on %s, %w", m.Config.Name, err)
		}
	}
	return nil
}

// CheckEncryption refuses what would leave no Secret readable, such as a change between Strake's keys and the user's own.
func (v View) CheckEncryption() error {
	switch {
	case v.Restoring != nil && v.origins()[0].Encrypts() && len(v.AllKeys()) == 0:
		return errors.New("the backup lacks the key to its Secrets: restore another")
	case kubeadm.HasOwnEncryption(v.File) && v.needsKeys():
		return errors.New("the Secrets are encrypted with Strake's key, which the file's own encryption-provider-config would hide. " +
			"Apply `secretsEncryption: false` without that flag first")
	case v.WantsEncryption() && slices.ContainsFunc(v.origins(), kubeadm.Values.HasOwnEncryption):
		return errors.New("the Secrets are encrypted by your own encryption-provider-config, so Strake's key would not read them. " +
			"Decrypt them and apply without that flag first, and then set `secretsEncryption: true`")
	}
	return nil
}
