package ekssim

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox/awssim"
)

// role is an IAM role as far as EKS cares.
type role struct {
	trust    awssim.Policy
	policies []string
}

// has reports whether a managed policy of this name is attached.
func (r role) has(policy string) bool {
	return slices.ContainsFunc(r.policies, func(arn string) bool { return path.Base(arn) == policy })
}

// role finds a role by its ARN. One that has just been made or changed is not found yet.
func (r *region) role(arn string) (role, bool) {
	found := r.cloud.Role(arn)
	if found == nil || found.ARN != arn {
		return role{}, false
	}
	return role{found.Trust, found.Attached}, r.cloud.Propagated(found)
}

// principalID is IAM's unique id, or empty for what is no role of the account.
func (r *region) principalID(arn string) string {
	if found := r.cloud.Role(arn); found != nil && found.ARN == arn {
		return found.ID
	}
	return ""
}

// profileOf returns the instance profile that a launch names.
func (r *region) profileOf(launch *awssim.Params) *awssim.Profile {
	return r.cloud.Profile(cmp.Or(launch.Str("IamInstanceProfile.Arn"), launch.Str("IamInstanceProfile.Name")))
}

func (r *region) roleOfProfile(launch *awssim.Params) string {
	if profile := r.profileOf(launch); profile != nil && len(profile.Roles) > 0 {
		return profile.Roles[0].ARN
	}
	return ""
}

func (r *region) vpcOfGroup(id string) string {
	if g := r.aws.SecurityGroup(id); g != nil {
		return g.VPC
	}
	return ""
}

// findTemplate returns a launch template's id, name and version number, and that version's data.
func (r *region) findTemplate(asked templateRef) (templateRef, *awssim.Params, error) {
	if (asked.ID == "") == (asked.Name == "") {
		return asked, nil, errors.New("either provide launch template ID or launch template name in the request")
	}
	t := r.aws.LaunchTemplate(asked.ID + asked.Name)
	if t == nil || t.Version(asked.Version) == nil {
		return asked, nil, fmt.Errorf("launch template could not be found : %s, version %s", asked.ID+asked.Name, asked.Version)
	}
	version := t.Version(asked.Version)
	return templateRef{t.ID, t.Name, strconv.Itoa(version.Number)}, version.Data, nil
}

// instanceIn reports whether an instance is in one of some states.
func (r *region) instanceIn(id string, states ...string) bool {
	state := "terminated"
	if instance := r.aws.Instance(id); instance != nil {
		state = instance.State.Name
	}
	return slices.Contains(states, state)
}

// enterVPC makes the cluster's own security group if it has none, and puts its interfaces in two of its subnets.
func (r *region) enterVPC(c *cluster) error {
	subnets, err := r.subnetsIn(c.VPC.ID, c.VPC.Subnets)
	if err != nil {
		return err
	}
	if c.VPC.ClusterGroup == "" {
		name := "eks-cluster-sg-" + c.Name
		c.VPC.ClusterGroup = r.aws.ClusterGroup(c.VPC.ID, name+"-"+c.id[:9],
			"EKS created security group applied to ENI that is attached to EKS Control Plane master nodes, as well as any managed workloads.",
			awssim.Tags{"Name": name, "aws:eks:cluster-name": c.Name, "kubernetes.io/cluster/" + c.Name: "owned"}).ID
	}
	r.unplug(c)
	for _, zone := range zonesOf(subnets)[:2] {
		subnet := subnets[slices.IndexFunc(subnets, func(s *awssim.Subnet) bool { return s.Zone == zone })]
		made, err := r.aws.ServiceInterface(subnet.ID, "Amazon EKS "+c.Name, append([]string{c.VPC.ClusterGroup}, c.VPC.Groups...)...)
		if err != nil {
			return err
		}
		c.interfaces = append(c.interfaces, made.ID)
	}
	return nil
}

func (r *region) unplug(c *cluster) {
	for _, id := range c.interfaces {
		r.aws.RemoveInterface(id)
	}
	c.interfaces = nil
}

// leaveVPC leaves the cluster's security group behind if an interface or another group's rule still holds it.
func (r *region) leaveVPC(c *cluster) {
	r.unplug(c)
	_ = r.aws.DeleteGroup(c.VPC.ClusterGroup)
}

// madeUpCA is for an endpoint that nothing serves. It depends on the cluster's id alone, so that a recording which is
// played back gives the same certificate, and with it the same user data.
func madeUpCA(id string) ([]byte, error) {
	seed := sha256.Sum256([]byte(id))
	key, issued := ed25519.NewKeyFromSeed(seed[:]), time.Unix(0, 0)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kubernetes"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		SerialNumber: big.NewInt(1), NotBefore: issued, NotAfter: issued.AddDate(100, 0, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}
