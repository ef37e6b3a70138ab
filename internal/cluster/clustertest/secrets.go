package clustertest

import (
	"context"
	"maps"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// secrets has the names of the keys that Secrets are stored with. It is shared between copies, and so replaced and never edited.
type secrets map[string]bool

// serverKeys returns those that a machine's API server runs with.
func (m *machine) serverKeys() kubeadm.Keyring {
	if p := m.pods[apiServerPod]; p.encrypts {
		return p.keys
	}
	return kubeadm.Keyring{{}}
}

// checkSecrets has each API server that serves write a Secret, as it might at any moment, and then read them all.
func (w *World) checkSecrets() {
	servers := slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return !w.serves(m) })
	for _, m := range servers {
		if o, keys := &w.etcdOf(m).objects, m.serverKeys(); len(keys) == 0 {
			w.violate("the API server on %s was started without its keys", m.Node)
		} else if !o.secrets[keys[0].Name] {
			o.secrets = cloneMap(o.secrets)
			o.secrets[keys[0].Name] = true
		}
	}
	for _, m := range servers {
		for name := range w.etcdOf(m).objects.secrets {
			if !m.serverKeys().Has(name) {
				w.violate("the API server on %s could not read Secrets that were stored with %s", m.Node, kubeadm.Key{Name: name})
			}
		}
	}
}

// SecretsKeys returns the names of the keys that Secrets are stored with, and of those that any machine has.
func (w *World) SecretsKeys() (stored, held []string) {
	w.locked(func() {
		var all kubeadm.Keyring
		for _, m := range w.machines {
			all = all.With(m.keys...).With(m.loadedKeys...)
		}
		for _, key := range all {
			held = append(held, key.Name)
		}
		stored = slices.Sorted(maps.Keys(w.serving().objects.secrets))
	})
	return stored, held
}

func (k fakeKubeadm) ensureKeys(m *machine) {
	if k.settings.Encrypts && m.keys == nil {
		m.keys, m.loadedKeys = k.self.FirstKeys, k.self.FirstKeys
	}
}

func (k fakeKubeadm) SetKeys(ctx context.Context, keyring kubeadm.Keyring, restart bool) error {
	return k.script(ctx, "SetKeys",
		stage{"write", func(m *machine) error { m.keys = keyring; return nil }},
		stage{"restart", func(m *machine) error {
			if restart {
				delete(m.pods, apiServerPod)
				m.restartKubelet()
			}
			return nil
		}},
		stage{"record", func(m *machine) error { m.loadedKeys = keyring; return nil }},
	)
}

func (c apiClient) RewriteSecrets(ctx context.Context, _ *engine.Step) error {
	return c.until(ctx, "RewriteSecrets", true, retryTimeout, func(o *objects) error {
		// The next check stores them with what the servers write.
		o.secrets = nil
		return nil
	})
}

func (c *etcdClient) SecretsKeys(ctx context.Context, _ string) (names []string, err error) {
	err = c.ask(ctx, "SecretsKeys", false, func(_ *machine, e *etcdCluster) error {
		if e.leader == 0 {
			return errNoQuorum
		}
		names = slices.Sorted(maps.Keys(e.objects.secrets))
		return nil
	})
	return names, err
}
