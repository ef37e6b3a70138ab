package observe

import "github.com/strake-k8s/strake/internal/node/kubeadm"

// WantedKey returns the key that all Secrets are to be stored with. With rotate, that is one which the cluster never had.
func (s *Session) WantedKey(rotate bool) kubeadm.Key {
	if !s.WantsEncryption() {
		return kubeadm.Key{}
	}
	if newest := s.AllKeys().Newest(); newest.Encrypts() && !rotate {
		return newest
	}
	return s.newKey()
}

// firstKeys are those of a control plane that has none. Beside other API servers, which may have none either, it has to
// go on writing in the clear.
func (s *Session) firstKeys() kubeadm.Keyring {
	if !s.Bootstrapped && s.Restoring == nil {
		return kubeadm.Keyring{s.WantedKey(false)}
	}
	return kubeadm.Keyring{{}}.With(s.AllKeys()...).With(s.WantedKey(false))
}
