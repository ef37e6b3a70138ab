package kube

import (
	"context"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

const (
	// minTTL is the least that Kubernetes signs for. maxTTL is short because no certificate can be revoked.
	minTTL, maxTTL = 10 * time.Minute, 30 * 24 * time.Hour
	// backdate is how long before its signing a certificate begins, to allow for clocks that differ.
	backdate = 5 * time.Minute
)

// User is a person who is to get a client certificate.
type User struct {
	Name   string
	Groups []string
	TTL    time.Duration
}

// plainName needs no quoting in a shell, and fits a certificate's subject.
var plainName = regexp.MustCompile(`^[\pL\pN][\pL\pN._@+:-]{0,63}$`)

// Check refuses a user who would have rights from the start, or for too long.
func (u User) Check() error {
	errs := []error{checkSubject("--user", u.Name)}
	for _, group := range u.Groups {
		errs = append(errs, checkSubject("--group", group))
	}
	if u.TTL < minTTL || u.TTL > maxTTL {
		errs = append(errs, fmt.Errorf("--ttl is %s, and has to be from 10m, the least that Kubernetes signs for, "+
			"to 720h, since a certificate cannot be revoked", u.TTL))
	}
	return errors.Join(errs...)
}

func checkSubject(flag, name string) error {
	lower := strings.ToLower(name)
	prefix, _, hasPrefix := strings.Cut(lower, ":")
	switch {
	case !plainName.MatchString(name):
		return fmt.Errorf("%s is %q: use up to 64 letters, digits and . _ @ + : -, with a letter or a digit first", flag, name)
	case lower == "system:masters":
		return fmt.Errorf("%s %s is refused: it passes every check of rights, and no change to RBAC can take that back. "+
			"Bind the ClusterRole cluster-admin to a group of your own instead", flag, name)
	case hasPrefix && slices.Contains([]string{"system", "kubeadm", "strake"}, prefix),
		slices.Contains([]string{"kubernetes-admin", "kubernetes-super-admin", "kube-apiserver", "kube-apiserver-kubelet-client"}, lower):
		return fmt.Errorf("%s %s is refused: such names belong to the cluster's own programs, and may have rights from the start", flag, name)
	}
	return nil
}

// IssueUser has the cluster sign a certificate for a person, and returns when that ends. The key is made here.
func (c *Client) IssueUser(ctx context.Context, user User, timeout time.Duration) (Identity, time.Time, error) {
	if err := user.Check(); err != nil {
		return Identity{}, time.Time{}, err
	}
	identity, err := c.issue(ctx, user.Name, pkix.Name{CommonName: user.Name, Organization: user.Groups}, certificatesv1.CertificateSigningRequestSpec{
		SignerName: certificatesv1.KubeAPIServerClientSignerName, ExpirationSeconds: new(int32(user.TTL.Seconds())),
	}, timeout)
	if err != nil {
		return Identity{}, time.Time{}, err
	}
	ends, err := checkEnd(identity.Certificate, user.TTL)
	if err != nil {
		return Identity{}, time.Time{}, err
	}
	return identity, ends, nil
}

// checkEnd does not trust a signer to honour the time that was asked for. It compares no clocks.
func checkEnd(certificate []byte, ttl time.Duration) (time.Time, error) {
	chain, err := cert.ParseCertsPEM(certificate)
	if err != nil {
		return time.Time{}, fmt.Errorf("read the signed certificate: %w", err)
	}
	ends := chain[0].NotAfter
	if ends.Sub(chain[0].NotBefore) > ttl+backdate+time.Minute {
		return time.Time{}, fmt.Errorf("the cluster's signer has ignored --ttl, and made a certificate that lasts until %s. Its key is discarded",
			ends.UTC().Format(time.RFC3339))
	}
	return ends, nil
}

// WithIdentity returns a kubeconfig that has only the server and the CA of another, with cluster, user and context all
// called name.
func WithIdentity(kubeconfig []byte, name string, identity Identity) ([]byte, error) {
	config, err := currentOnly(kubeconfig)
	if err != nil {
		return nil, err
	}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: config.Clusters[config.Contexts[config.CurrentContext].Cluster]},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: identity.Certificate, ClientKeyData: identity.Key}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}
