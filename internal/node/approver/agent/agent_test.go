package agent

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/apiclient"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

// requestOf returns a node's request for names and addresses.
func requestOf(t *testing.T, node, names string) Request {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.Must(t, err)
	template := &x509.CertificateRequest{Subject: pkix.Name{CommonName: nodePrefix + node, Organization: []string{"system:nodes"}}}
	for name := range strings.FieldsSeq(names) {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	text, err := cert.MakeCSRFromTemplate(key, template)
	testenv.Must(t, err)
	return Request{Username: nodePrefix + node, Groups: []string{"system:nodes"}, Usages: []string{"digital signature", "server auth"}, Request: text}
}

func TestOnlyANodesOwnNameAndAddressesAreApproved(t *testing.T) {
	apiServer := &x509.Certificate{IPAddresses: []net.IP{net.ParseIP("203.0.113.1")}}
	nodeWith := func(cloud string) (node Node) {
		testenv.Must(t, json.Unmarshal([]byte(`{"metadata": {"name": "a", "labels": {"`+AddressLabel+`": "10.0.0.5", "`+CloudLabel+`": "`+cloud+`"}},
			"spec": {"providerID": "aws:///eu-west-1a/i-0abc"},
			"status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.6"}, {"type": "ExternalIP", "address": "10.96.0.1"},
			{"type": "ExternalIP", "address": "203.0.113.1"}, {"type": "ExternalIP", "address": "203.0.113.5"}, {"type": "Hostname", "address": "kubernetes"}]}}`), &node))
		return node
	}
	const onEC2 = "ec2"
	for _, c := range []struct{ cloud, names, refusal string }{
		{"", "a 10.0.0.5", ""},
		{onEC2, "a 10.0.0.5 203.0.113.5 ip-10-0-0-5.eu-west-1.compute.internal ec2-203-0-113-5.compute.amazonaws.com i-0abc.ec2.internal", ""},
		// A kubelet writes its Node's status and provider id, so what stands there proves nothing.
		{"", "a 10.0.0.6", "10.0.0.6 is not the node's address"},
		{"", "a 203.0.113.5", "is not the node's address"},
		{onEC2, "a 10.96.0.1", "is not the node's address"},
		{onEC2, "a 203.0.113.1", "is not the node's address"},
		{onEC2, "kubernetes", `"kubernetes" is not the node's name`},
		{onEC2, "ip-10-0-0-6.ec2.internal", "is not the node's name"},
	} {
		if err := Judge(requestOf(t, "a", c.names), nodeWith(c.cloud), apiServer); c.refusal == "" {
			testenv.Must(t, err)
		} else {
			testenv.WantError(t, err, c.refusal)
		}
	}
	forAnother, asClient := requestOf(t, "b", "a"), requestOf(t, "a", "a")
	testenv.WantError(t, Judge(forAnother, nodeWith(""), apiServer), "does not come from the node's kubelet")
	forAnother.Username, asClient.Usages = nodePrefix+"a", []string{"client auth"}
	testenv.WantError(t, Judge(forAnother, nodeWith(""), apiServer), "its subject is not the node")
	testenv.WantError(t, Judge(asClient, nodeWith(""), apiServer), "more than to serve")
}

func TestTheApproverWorksWithItsOwnRightsOnceTheNodeHasItsLabel(t *testing.T) {
	ctx, plane := t.Context(), cplane.Start(t)
	admin, err := kube.ConnectTo(plane.Config)
	testenv.Must(t, err)
	testenv.Must(t, admin.Grant(ctx, kube.ApproverAgent))
	path := filepath.Join(t.TempDir(), "apiserver.crt")
	testenv.Must(t, os.WriteFile(path, plane.Config.CertData, 0o600))
	go Approver{APIServerCertificate: path, Connect: func() (*apiclient.Client, error) { return apiclient.WithCA(plane.CA(), user, plane.Config.Host) }}.Run(ctx)

	kubelet := kubernetes.NewForConfigOrDie(plane.ConfigFor(t, nodePrefix+"a", "system:nodes"))
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{AddressLabel: "10.0.0.1"}}}
	_, err = kubelet.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	testenv.WantError(t, err, "not allowed to set the following labels")
	node.Labels = nil
	_, err = kubelet.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	testenv.Must(t, err)
	for _, asked := range [][2]string{{"foreign", "a 10.0.0.1"}, {"own", "a 10.0.0.5"}} {
		_, err := kubelet.CertificatesV1().CertificateSigningRequests().Create(ctx, &certificatesv1.CertificateSigningRequest{
			ObjectMeta: metav1.ObjectMeta{Name: asked[0]},
			Spec: certificatesv1.CertificateSigningRequestSpec{
				Request: requestOf(t, "a", asked[1]).Request, SignerName: certificatesv1.KubeletServingSignerName,
				Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
			},
		}, metav1.CreateOptions{})
		testenv.Must(t, err)
	}
	testenv.Must(t, admin.SetMetadata(ctx, "a", kube.Metadata{Labels: map[string]string{AddressLabel: "10.0.0.5"}}))
	approved := func(name string) bool {
		request, err := admin.CertificatesV1().CertificateSigningRequests().Get(ctx, name, metav1.GetOptions{})
		testenv.Must(t, err)
		return len(request.Status.Conditions) > 0
	}
	plane.APIServer.Await(t, func(context.Context) error {
		if !approved("own") {
			return errors.New("the node's own request is not approved")
		}
		return nil
	})
	if approved("foreign") {
		t.Error("a request for another address is approved")
	}
}
