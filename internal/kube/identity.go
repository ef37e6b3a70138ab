package kube

import (
	"context"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/strake-k8s/strake/internal/wait"
)

// Identity is a client certificate and key, in PEM.
type Identity struct{ Certificate, Key []byte }

// IssueIdentity has the cluster sign a certificate for a node's kubelet, as it would for one that asked with a token.
// A kubelet that starts without one is refused at first, and then sits out back-offs of many seconds.
func (c *Client) IssueIdentity(ctx context.Context, node string, timeout time.Duration) (Identity, error) {
	subject := pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}
	return c.issue(ctx, node, subject, certificatesv1.CertificateSigningRequestSpec{SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName}, timeout)
}

// issue makes a key here, and has the signer of spec certify it for a client. who names that client in errors.
func (c *Client) issue(ctx context.Context, who string, subject pkix.Name, spec certificatesv1.CertificateSigningRequestSpec, timeout time.Duration) (Identity, error) {
	keyPEM, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return Identity{}, err
	}
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	if err != nil {
		return Identity{}, err
	}
	if spec.Request, err = cert.MakeCSR(key, &subject, nil, nil); err != nil {
		return Identity{}, err
	}
	spec.Usages = []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth}
	requests := c.CertificatesV1().CertificateSigningRequests()
	var request *certificatesv1.CertificateSigningRequest
	err = c.call(ctx, "ask for a certificate for "+who, func(ctx context.Context) error {
		request, err = requests.Create(ctx, &certificatesv1.CertificateSigningRequest{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "strake-"},
			Spec:       spec,
		}, metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return Identity{}, err
	}
	identity := Identity{Key: keyPEM}
	err = c.until(ctx, nil, "wait for the certificate of "+who, timeout, wait.Interval, func(ctx context.Context) error {
		identity.Certificate, err = c.collect(ctx, request.Name)
		return err
	})
	return identity, err
}

// collect approves a request, unless the controller manager has, and returns its certificate once there is one.
func (c *Client) collect(ctx context.Context, name string) ([]byte, error) {
	requests := c.CertificatesV1().CertificateSigningRequests()
	request, err := requests.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if len(request.Status.Certificate) > 0 {
		return request.Status.Certificate, nil
	}
	for _, condition := range request.Status.Conditions {
		if condition.Type != certificatesv1.CertificateApproved {
			return nil, wait.Final(fmt.Errorf("the request %s is %s: %s", name, condition.Type, explain(condition.Reason, condition.Message)))
		}
	}
	if len(request.Status.Conditions) == 0 {
		request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{
			{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "ApprovedByStrake"},
		}
		if _, err := requests.UpdateApproval(ctx, name, request, metav1.UpdateOptions{}); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("the controller manager has not signed it")
}
