package builtin

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/strake-k8s/strake/internal/config"
)

// secret returns the data of an add-on's Secret: what the cluster has, or else something new.
func (s Settings) secret(b config.Builtin) (map[string][]byte, error) {
	kept, cloud := s.Survey.Secrets[b], s.Late().Cloud
	switch {
	case b != config.Metrics && s.File.OnCloud() && (len(kept) == 0 || cloud.OwnCredentials):
		data := map[string][]byte{}
		for key, value := range cloud.Credentials {
			data[key] = []byte(value)
		}
		return data, nil
	case len(kept) > 0:
		return kept, nil
	case b == config.Metrics:
		return servingCertificate("metrics-server." + Namespace + ".svc")
	case b == config.LoadBalancer:
		return map[string][]byte{"secretkey": []byte(rand.Text())}, nil
	}
	return nil, nil
}

// servingCertificate signs itself. Only its APIService trusts it, so it need not end before the cluster's CA does.
func servingCertificate(name string) (map[string][]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().AddDate(10, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return map[string][]byte{
		corev1.TLSCertKey: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), corev1.TLSPrivateKeyKey: keyPEM,
	}, err
}

// fingerprint is so short that guessing a password against it leaves countless candidates.
func fingerprint(data map[string][]byte) string {
	return fmt.Sprintf("%.2x", sha256.Sum256(fmt.Append(nil, data)))
}
