package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/wait"
)

// reencrypt takes the cluster to one key in stages: every API server reads with it, every one writes with it, every Secret
// is rewritten, and the other keys go. The control planes' keyrings and etcd show which stages are left.
func (r *Runner) reencrypt(ctx context.Context, step *engine.Step, rotate bool) error {
	if err := r.readEveryServer(ctx, step); err != nil {
		return err
	}
	stored, err := r.storedKeys(ctx)
	if err != nil {
		return err
	}
	wanted := r.WantedKey(rotate)
	all := r.AllKeys().With(wanted)
	if slices.Contains(stored, "") {
		all = all.With(kubeadm.Key{})
	}
	if i := slices.IndexFunc(stored, func(name string) bool { return !all.Has(name) }); i >= 0 {
		return fmt.Errorf("etcd has Secrets that are encrypted with %q, a key that no control plane has, so nothing is changed. "+
			"A backup from the time of that key has it", stored[i])
	}
	if err := r.shareKeys(ctx, step, all, wanted, stored); err != nil {
		return err
	}
	if err := r.rewriteSecrets(ctx, step, wanted); err != nil {
		return err
	}
	// etcd keeps old values until it is compacted, and their pages until it is defragmented.
	if wanted.Encrypts() {
		if err := r.defragmentEtcd(ctx, step, model.DefragmentEtcd{}); err != nil {
			return err
		}
	}
	// A server that runs on with more keys than it needs does no harm.
	return connect.Each(ctx, r.ControlPlanes(), func(ctx context.Context, m *model.Machine) error {
		return r.runKubeadm(ctx, m, func(k node.Kubeadm) error { return k.SetKeys(ctx, kubeadm.Keyring{wanted}, false) })
	})
}

// readEveryServer learns the control planes' keys as they are now, and fails unless there is no other API server.
func (r *Runner) readEveryServer(ctx context.Context, step *engine.Step) error {
	if err := connect.Each(ctx, r.EtcdMachines(), func(ctx context.Context, m *model.Machine) error { _, err := r.Refresh(ctx, m); return err }); err != nil {
		return err
	}
	seen, err := r.awaitEtcd(ctx, step, func(model.Etcd) error { return nil })
	if err != nil {
		return err
	}
	for _, member := range seen.Members {
		if !slices.ContainsFunc(r.ControlPlanes(), func(m *model.Machine) bool {
			return r.State(m).Address == member.PeerAddress && r.State(m).Status.ControlPlane.Encrypts()
		}) {
			return fmt.Errorf("the API server beside the etcd member %s cannot be given keys, and could not read the Secrets afterwards", member)
		}
	}
	for _, m := range r.ControlPlanes() {
		if r.State(m).Status.PodsDrifted() {
			return fmt.Errorf("the pods on %s are not as recorded, so its API server may not read the keys: run `strake apply` first", m.Config.Name)
		}
	}
	return r.ForeignKeys()
}

// storedKeys returns the names of the keys that Secrets are stored with.
func (r *Runner) storedKeys(ctx context.Context) (names []string, err error) {
	m := r.ControlPlanes()[0]
	err = wait.Until(ctx, connect.ReadyTimeout, connect.ReadyInterval, func(ctx context.Context) error {
		return r.WithEtcd(ctx, m, func(client connect.Etcd) (err error) {
			names, err = client.SecretsKeys(ctx, r.State(m).Status.ControlPlane.SecretsPrefix())
			return err
		})
	})
	return names, err
}

// shareKeys has every API server write with the wanted key, once all of them read whatever any has written or may write.
func (r *Runner) shareKeys(ctx context.Context, step *engine.Step, all kubeadm.Keyring, wanted kubeadm.Key, stored []string) error {
	planes, needed := r.ControlPlanes(), append(slices.Clone(stored), wanted.Name)
	for _, m := range planes {
		keys := r.State(m).Status.Keys
		for _, writer := range slices.Concat(first(keys.Written), first(keys.Loaded)) {
			needed = append(needed, writer.Name)
		}
	}
	readsAll := func(keyring kubeadm.Keyring) bool {
		return !slices.ContainsFunc(needed, func(name string) bool { return !keyring.Has(name) })
	}
	for _, m := range planes {
		// A lone server can begin to write at once.
		if keys := r.State(m).Status.Keys; len(planes) > 1 && !keys.Surely(readsAll) {
			step.Notef("%s learns to read with %s", m.Config.Name, wanted)
			if err := r.loadKeys(ctx, step, m, first(keys.All().With(r.AllKeys()...)).With(all...)); err != nil {
				return err
			}
		}
	}
	for _, m := range planes {
		if !r.State(m).Status.Keys.Surely(func(keyring kubeadm.Keyring) bool { return keyring.WritesWith(wanted) && readsAll(keyring) }) {
			step.Notef("%s begins to write with %s", m.Config.Name, wanted)
			if err := r.loadKeys(ctx, step, m, kubeadm.Keyring{wanted}.With(all...)); err != nil {
				return err
			}
		}
	}
	return nil
}

func first(keyring kubeadm.Keyring) kubeadm.Keyring { return keyring[:min(1, len(keyring))] }

// loadKeys restarts one API server with a keyring, while all others serve.
func (r *Runner) loadKeys(ctx context.Context, step *engine.Step, m *model.Machine, keyring kubeadm.Keyring) error {
	// One that has lost its file does not start until its own turn.
	hasKeys := func(other *model.Machine) bool { return len(r.State(other).Status.Keys.Written) > 0 }
	if err := r.requireOtherServers(ctx, step, m, hasKeys); err != nil {
		return err
	}
	if err := r.runKubeadm(ctx, m, func(k node.Kubeadm) error { return k.SetKeys(ctx, keyring, true) }); err != nil {
		return err
	}
	return r.awaitControlPlane(ctx, step, m)
}

// rewriteSecrets ends only when etcd itself shows that no Secret needs another key.
func (r *Runner) rewriteSecrets(ctx context.Context, step *engine.Step, wanted kubeadm.Key) error {
	client, err := r.AwaitAPI(ctx, step)
	if err != nil {
		return err
	}
	if err := client.RewriteSecrets(ctx, step); err != nil {
		return err
	}
	stored, err := r.storedKeys(ctx)
	if i := slices.IndexFunc(stored, func(name string) bool { return name != wanted.Name }); err == nil && i >= 0 {
		return fmt.Errorf("some Secrets are still stored with %s, so the old keys stay. Run the command again", kubeadm.Key{Name: stored[i]})
	}
	return err
}
