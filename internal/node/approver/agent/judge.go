package agent

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/apiclient"
)

// AddressLabel has a node's address. A kubelet reports its own addresses, and could claim an API server's. It cannot set a
// label under this prefix.
const AddressLabel = "node-restriction.kubernetes.io/strake-address"

// CloudLabel has the name of a node's cloud, if it is on one. A kubelet could give its own Node a provider id.
const CloudLabel = "node-restriction.kubernetes.io/strake-cloud"

const (
	nodePrefix       = "system:node:"
	controlPlaneRole = "node-role.kubernetes.io/control-plane"
)

// Request is a CertificateSigningRequest that nobody has answered.
type Request struct {
	Version  string
	Username string
	Groups   []string
	Usages   []string
	// Request is PEM.
	Request []byte
}

// Node is the Node of the kubelet that asks.
type Node struct {
	Metadata apiclient.Metadata
	Spec     struct{ ProviderID string }
	Status   struct {
		Addresses []struct{ Type, Address string }
	}
}

// Judge returns why a request is not to be approved, or nil. apiServer is the certificate of this control plane's.
func Judge(r Request, node Node, apiServer *x509.Certificate) error {
	asked, err := r.parse(node.Metadata.Name)
	if err != nil {
		return err
	}
	own, err := netip.ParseAddr(node.Metadata.Labels[AddressLabel])
	if err != nil {
		return fmt.Errorf("its Node has no address in the label %s", AddressLabel)
	}
	addresses := append(node.publicAddresses(apiServer), own)
	for _, ip := range asked.IPAddresses {
		if address, _ := netip.AddrFromSlice(ip); !slices.Contains(addresses, address.Unmap()) {
			return fmt.Errorf("%s is not the node's address", ip)
		}
	}
	for _, name := range asked.DNSNames {
		if name != node.Metadata.Name && !node.hasCloudName(name, addresses) {
			return fmt.Errorf("%q is not the node's name", name)
		}
	}
	return nil
}

// parse returns what is asked for, if that is a serving certificate for a node and its kubelet asks.
func (r Request) parse(node string) (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(r.Request)
	if block == nil {
		return nil, errors.New("it holds no PEM")
	}
	asked, err := x509.ParseCertificateRequest(block.Bytes)
	switch {
	case err != nil:
		return nil, err
	case r.Username != nodePrefix+node || !slices.Contains(r.Groups, "system:nodes"):
		return nil, errors.New("it does not come from the node's kubelet")
	case asked.Subject.CommonName != r.Username || !slices.Equal(asked.Subject.Organization, []string{"system:nodes"}):
		return nil, errors.New("its subject is not the node")
	case len(asked.EmailAddresses)+len(asked.URIs) > 0:
		return nil, errors.New("it has an email address or a URI")
	case slices.ContainsFunc(r.Usages, func(usage string) bool {
		return usage != "server auth" && usage != "digital signature" && usage != "key encipherment"
	}):
		return nil, errors.New("it asks for more than to serve")
	}
	return asked, asked.CheckSignature()
}

// publicAddresses returns those that a cloud has given the node, which may change with each start. A kubelet can add to
// them, so none counts that anything in the cluster could be reached at.
func (n Node) publicAddresses(apiServer *x509.Certificate) (addresses []netip.Addr) {
	_, controlPlane := n.Metadata.Labels[controlPlaneRole]
	for _, listed := range n.Status.Addresses {
		address, _ := netip.ParseAddr(listed.Address)
		public := address.IsGlobalUnicast() && !address.IsPrivate() && !netip.MustParsePrefix("100.64.0.0/10").Contains(address)
		if n.Metadata.Labels[CloudLabel] != "" && listed.Type == "ExternalIP" && public && (controlPlane || apiServer.VerifyHostname(listed.Address) != nil) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// hasCloudName reports whether a name is one that EC2 makes from the node's addresses or from its instance's id.
func (n Node) hasCloudName(name string, addresses []netip.Addr) bool {
	first, _, _ := strings.Cut(name, ".")
	if n.Metadata.Labels[CloudLabel] != "ec2" {
		return false
	}
	return strings.HasPrefix(first, "i-") && first == path.Base(n.Spec.ProviderID) || slices.ContainsFunc(addresses, func(address netip.Addr) bool {
		dashed := strings.ReplaceAll(address.String(), ".", "-")
		return first == "ip-"+dashed || first == "ec2-"+dashed
	})
}
