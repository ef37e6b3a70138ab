package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// encryption plans the Secrets' keys, after every API server has the flag that names them.
func (p *planner) encryption() error {
	if err := p.CheckEncryption(); err != nil {
		return err
	}
	p.warnOfOwnFlags()
	if p.API == nil || !p.Bootstrapped || p.repairsOnly || !p.Settings.Encrypts {
		return nil
	}
	if err := p.ForeignKeys(); err != nil {
		p.warnf("the Secrets' encryption is not compared with the file: %v", err)
		return nil
	}
	wanted, newest := p.WantsEncryption(), p.AllKeys().Newest()
	if wanted && newest.Encrypts() && p.HasOneKey() {
		return nil
	}
	if err := p.refuseAbsentControlPlanes(); err != nil {
		return err
	}
	r := model.Change{
		Address: p.EncryptionAddress(), Layer: engine.Kubernetes, Up: model.Reencrypt{}, Diff: p.reencryption("a change of keys is not finished"),
		After: slices.Concat(p.nodeSteps(), p.schedule.last, []engine.Address{p.ClusterAddress(), p.SystemAddress()}),
	}
	if !wanted || !newest.Encrypts() {
		r.Reason, r.Fields = "the file turns it on", []engine.Field{{Path: "secretsEncryption", From: "false", To: "true"}}
	}
	if !wanted {
		// The flag can go only once no Secret needs a key.
		p.partial = true
		r.Reason, r.Fields = "the file turns it off", []engine.Field{{Path: "secretsEncryption", From: "true", To: "false"}}
	}
	for _, other := range p.resources {
		if other.Layer == engine.Addons && other.Action != engine.None && other.Action != engine.Delete && !slices.Contains(p.addons.BeforeDNS(), other.Address) {
			other.After = append(other.After, r.Address)
		}
	}
	p.add(r)
	return nil
}

func (p *planner) reencryption(reason string) engine.Diff {
	diff := engine.Diff{Action: engine.Update, Reason: reason, Disruption: "restarts the API servers in turn, rewrites every Secret and defragments etcd"}
	if len(p.ControlPlanes()) == 1 {
		diff.Disruption = "restarts the API server, rewrites every Secret and defragments etcd; the API is down meanwhile"
	}
	return diff
}

// refuseAbsentControlPlanes stops a change of keys that an API server would miss.
func (p *planner) refuseAbsentControlPlanes() error {
	for _, n := range model.Filter(p.Nodes, func(n *model.Node) bool { return n.ControlPlane() && n.Current != nil }) {
		if n.Skipped() {
			return fmt.Errorf("the control plane %s is skipped, so the Secrets' keys cannot change: it could not read them afterwards", n.Name)
		}
		if err := n.Current.Observed.Unreachable; err != nil {
			return fmt.Errorf("the control plane %s does not answer, so the Secrets' keys cannot change: %w", n.Name, err)
		}
	}
	return nil
}

// warnOfOwnFlags names the fields that the file's own flags overrule, and says once what an older cluster lacks.
func (p *planner) warnOfOwnFlags() {
	k := p.File.Kubernetes
	ownKeys, ownPolicy := kubeadm.HasOwnEncryption(p.File), kubeadm.HasOwnAudit(p.File)
	if ownKeys && k.SecretsEncryption != nil {
		p.warnf("kubernetes.secretsEncryption has no effect, since the file's own encryption-provider-config wins")
	}
	if ownPolicy && k.APIServer.Audit != nil {
		p.warnf("kubernetes.apiServer.audit has no effect, since the file's own audit-policy-file wins")
	}
	var lacking []string
	if !ownKeys && k.SecretsEncryption == nil && !p.Settings.Encrypts {
		lacking = append(lacking, "`secretsEncryption: true`")
	}
	if !ownPolicy && k.APIServer.Audit == nil && !p.Settings.Audits {
		lacking = append(lacking, "`apiServer: {audit: true}`")
	}
	// The first apply of a release that has these also records the built-in add-ons.
	if len(lacking) > 0 && p.File.EarlierBuiltins == nil && p.API != nil {
		p.warnf("this cluster lacks protection that a new one gets. To add it, set %s under kubernetes", strings.Join(lacking, " and "))
	}
}

// Rotation plans a new key for the Secrets, or the rest of a rotation that was cut off.
func Rotation(snapshot *model.Snapshot) (*Plan, error) {
	p := newPlanner(snapshot, Request{Until: engine.Addons})
	unready := func(m *model.Machine) bool { return !m.Observed.Status.ControlPlane.Encrypts() }
	switch {
	case kubeadm.HasOwnEncryption(p.File):
		return nil, errors.New("the file has its own encryption-provider-config, so the keys are yours to rotate")
	case !p.WantsEncryption() || slices.ContainsFunc(p.ControlPlanes(), unready):
		return nil, errors.New("there is no key to rotate: set `secretsEncryption: true` under kubernetes, and run `strake apply`")
	}
	if err := errors.Join(p.ForeignKeys(), p.refuseAbsentControlPlanes()); err != nil {
		return nil, err
	}
	if p.APIErr != nil {
		return nil, fmt.Errorf("the API does not answer: %w", p.APIErr)
	}
	r := model.Change{Address: p.EncryptionAddress(), Layer: engine.Kubernetes, Up: model.Reencrypt{Rotate: p.HasOneKey()}, Diff: p.reencryption("a new key was asked for")}
	if !p.HasOneKey() {
		r.Reason = "an earlier change of keys is not finished"
	}
	p.add(r)
	return p.result()
}
