package agent

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Key is one way to store Secrets. The zero Key, which Kubernetes calls identity, stores them in the clear.
type Key struct {
	Name   string `json:"name"`
	Secret []byte `json:"secret"`
}

// String keeps the secret out of messages.
func (k Key) String() string { return cmp.Or(k.Name, "identity") }

// Encrypts is false for the zero Key.
func (k Key) Encrypts() bool { return k.Name != "" }

// generation is how many keys the cluster had had with this one.
func (k Key) generation() (number int) {
	_, _ = fmt.Sscanf(k.Name, "key-%d-", &number)
	return number
}

// Keyring has the keys of one API server. It writes with the first, and reads with all.
type Keyring []Key

// Has reports whether the keyring reads what the key of that name wrote.
func (r Keyring) Has(name string) bool {
	return slices.ContainsFunc(r, func(k Key) bool { return k.Name == name })
}

// WritesWith reports whether key is the first.
func (r Keyring) WritesWith(key Key) bool { return len(r) > 0 && r[0].Name == key.Name }

// IsOnly reports whether key is the only one.
func (r Keyring) IsOnly(key Key) bool { return len(r) == 1 && r.WritesWith(key) }

// With returns the keyring followed by those of keys that it lacks.
func (r Keyring) With(keys ...Key) Keyring {
	r = slices.Clone(r)
	for _, key := range keys {
		if !r.Has(key.Name) {
			r = append(r, key)
		}
	}
	return r
}

// Newest returns the key that was made last, or the zero Key if none encrypts.
func (r Keyring) Newest() Key {
	return slices.MaxFunc(r.With(Key{}), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.generation(), b.generation()), strings.Compare(a.Name, b.Name))
	})
}

// Next makes a key that is newer than all of the keyring's. No two keys have one name, also after a restore.
func (r Keyring) Next() Key {
	key := Key{Name: fmt.Sprintf("key-%d-%s", r.Newest().generation()+1, strings.ToLower(rand.Text()[:8])), Secret: make([]byte, keySize)}
	_, _ = rand.Read(key.Secret) // It never fails.
	return key
}

// keySize is the one that secretbox takes. Kubernetes' other ciphers are weak, or need a new key after 200,000 writes.
const keySize = 32

// These are the parts of an EncryptionConfiguration that Strake uses.
type (
	encryptionConfig struct {
		APIVersion string           `json:"apiVersion"`
		Kind       string           `json:"kind"`
		Resources  []resourceConfig `json:"resources"`
	}
	resourceConfig struct {
		Resources []string         `json:"resources"`
		Providers []providerConfig `json:"providers"`
	}
	providerConfig struct {
		Identity  *struct{}        `json:"identity,omitempty"`
		Secretbox *secretboxConfig `json:"secretbox,omitempty"`
	}
	secretboxConfig struct {
		Keys []Key `json:"keys"`
	}
)

// Config returns the keyring as the API server reads it, or nothing for an empty one.
func (r Keyring) Config() []byte {
	if len(r) == 0 {
		return nil
	}
	secrets := resourceConfig{Resources: []string{"secrets"}}
	for _, key := range r {
		provider := providerConfig{Identity: &struct{}{}}
		if key.Encrypts() {
			provider = providerConfig{Secretbox: &secretboxConfig{Keys: []Key{key}}}
		}
		secrets.Providers = append(secrets.Providers, provider)
	}
	text, _ := json.Marshal(encryptionConfig{"apiserver.config.k8s.io/v1", "EncryptionConfiguration", []resourceConfig{secrets}}) // It has only text.
	return text
}

// ErrForeignKeys is the error of a configuration that Config did not write.
var ErrForeignKeys = errors.New("it is not as Strake wrote it")

// ParseKeyring reads what Config wrote. It takes nothing else, since writing that again would lose a part of it.
func ParseKeyring(text []byte) (Keyring, error) {
	var config encryptionConfig
	var keyring Keyring
	if json.Unmarshal(text, &config) == nil && len(config.Resources) == 1 {
		for _, provider := range config.Resources[0].Providers {
			if provider.Secretbox == nil {
				keyring = append(keyring, Key{})
			} else {
				keyring = append(keyring, provider.Secretbox.Keys...)
			}
		}
	}
	if !bytes.Equal(keyring.Config(), bytes.TrimSpace(text)) {
		return nil, ErrForeignKeys
	}
	return keyring, nil
}
