package ekssim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
)

// The states that EKS's objects share.
const (
	creating     = "CREATING"
	active       = "ACTIVE"
	updating     = "UPDATING"
	deleting     = "DELETING"
	createFailed = "CREATE_FAILED"
)

// The minor versions of Kubernetes on offer. The newest is the default.
var oldestMinor, newestMinor = 30, awssim.NewestEKSMinor()

var (
	objectName  = regexp.MustCompile(`^[0-9A-Za-z][\w-]*$`)
	accessModes = []string{"CONFIG_MAP", "API_AND_CONFIG_MAP", "API"}
	logTypes    = []string{"api", "audit", "authenticator", "controllerManager", "scheduler"}
)

// minor returns 34 for 1.34, and 0 for a version that is not on offer.
func minor(version string) int {
	for n := oldestMinor; n <= newestMinor; n++ {
		if version == versionOf(n) {
			return n
		}
	}
	return 0
}

func versionOf(minor int) string { return "1." + strconv.Itoa(minor) }

// clusterSpec is what a request sets, and what a description has in the same form.
type clusterSpec struct {
	Name    string    `json:"name"`
	Version string    `json:"version"`
	RoleARN string    `json:"roleArn"`
	VPC     vpcConfig `json:"resourcesVpcConfig"`
	Network struct {
		Services   string `json:"serviceIpv4Cidr,omitempty"`
		ServicesV6 string `json:"serviceIpv6Cidr,omitempty"`
		Family     string `json:"ipFamily"`
	} `json:"kubernetesNetworkConfig"`
	Logging    logging       `json:"logging"`
	Encryption []encryption  `json:"encryptionConfig,omitempty"`
	Access     accessConfig  `json:"accessConfig"`
	Support    upgradePolicy `json:"upgradePolicy"`
	Protected  bool          `json:"deletionProtection"`
	Tags       tags          `json:"tags"`
}

type vpcConfig struct {
	Subnets      []string `json:"subnetIds"`
	Groups       []string `json:"securityGroupIds"`
	Public       *bool    `json:"endpointPublicAccess"`
	Private      *bool    `json:"endpointPrivateAccess"`
	Sources      []string `json:"publicAccessCidrs"`
	ID           string   `json:"vpcId"`
	ClusterGroup string   `json:"clusterSecurityGroupId,omitempty"`
}

type accessConfig struct {
	Mode         string `json:"authenticationMode"`
	CreatorAdmin *bool  `json:"bootstrapClusterCreatorAdminPermissions,omitempty"`
}

type upgradePolicy struct {
	Type string `json:"supportType"`
}

type encryption struct {
	Resources []string `json:"resources"`
	Provider  struct {
		Key string `json:"keyArn"`
	} `json:"provider"`
}

type logging struct {
	Setups []logSetup `json:"clusterLogging"`
}

type logSetup struct {
	Types   []string `json:"types"`
	Enabled bool     `json:"enabled"`
}

// with returns the logging after a change, which leaves alone the types that it does not name.
func (l logging) with(change logging) (logging, error) {
	enabled := map[string]bool{}
	for _, setup := range slices.Concat(l.Setups, change.Setups) {
		if len(setup.Types) == 0 {
			return l, invalid("Each log setup needs at least one type.")
		}
		for _, name := range setup.Types {
			if !slices.Contains(logTypes, name) {
				return l, invalid("Invalid log type: %s", name)
			}
			enabled[name] = setup.Enabled
		}
	}
	var next logging
	for _, on := range []bool{true, false} {
		if types := slices.DeleteFunc(slices.Clone(logTypes), func(name string) bool { return enabled[name] != on }); len(types) > 0 {
			next.Setups = append(next.Setups, logSetup{types, on})
		}
	}
	return next, nil
}

type health struct {
	Issues []issue `json:"issues"`
}

type issue struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

type cluster struct {
	clusterSpec

	ARN       string  `json:"arn"`
	Status    string  `json:"status"`
	CreatedAt float64 `json:"createdAt"`
	Platform  string  `json:"platformVersion"`
	Endpoint  string  `json:"endpoint,omitempty"`
	CA        struct {
		Data []byte `json:"data,omitempty"`
	} `json:"certificateAuthority"`
	Identity reply  `json:"identity,omitempty"`
	Health   health `json:"health"`

	id string
	// admin is the principal that made it, if that is to be its administrator.
	admin      string
	interfaces []string
	// selfManaged is whether it was created with the networking add-ons.
	selfManaged bool
	// ownNetwork is set once a client has installed what may be a network plugin.
	ownNetwork bool
	// mappings are the rows of aws-auth, by principal.
	mappings     map[string]sandbox.User
	stopPlayback context.CancelFunc

	updates      updates
	nodegroups   map[string]*nodegroup
	profiles     profiles
	addons       map[string]*addon
	entries      map[string]*accessEntry
	associations map[string]*association
}

func (r *request) cluster() (*cluster, error) {
	if c := r.clusters[r.path("cluster")]; c != nil {
		return c, nil
	}
	return nil, notFound("No cluster found for name: %s.", r.path("cluster"))
}

// inCluster is for the calls whose path names a cluster.
func inCluster(handle func(*request, *cluster) (any, error)) handler {
	return func(r *request) (any, error) {
		c, err := r.cluster()
		if err != nil {
			return nil, err
		}
		return handle(r, c)
	}
}

// serving refuses to add to a cluster that is not there yet or is on its way out.
func (c *cluster) serving() error {
	if c.Status != active && c.Status != updating {
		return wrongState("Cluster '%s' is not in ACTIVE status", c.Name)
	}
	return nil
}

func createCluster(r *request) (any, error) {
	var in struct {
		token
		clusterSpec

		BootstrapSelfManagedAddons *bool
	}
	if err := r.decode(&in); err != nil {
		return nil, err
	}
	if r.clusters[in.Name] != nil {
		return nil, inUse("Cluster already exists with name: %s", in.Name)
	}
	c := &cluster{
		clusterSpec: in.clusterSpec, ARN: r.arn("eks", "cluster", in.Name), Status: creating, CreatedAt: epoch(), Platform: "eks.1",
		id: awssim.Hex(32), selfManaged: *cmp.Or(in.BootstrapSelfManagedAddons, new(true)),
		nodegroups: map[string]*nodegroup{}, profiles: profiles{}, addons: map[string]*addon{},
		entries: map[string]*accessEntry{}, associations: map[string]*association{},
	}
	if err := r.complete(&c.clusterSpec); err != nil {
		return nil, err
	}
	if *cmp.Or(c.Access.CreatorAdmin, new(true)) {
		c.admin = principalOf(r.caller)
	} else if c.Access.Mode == "CONFIG_MAP" {
		return nil, invalid("bootstrapClusterCreatorAdminPermissions must be true if cluster authentication mode is set to CONFIG_MAP")
	}
	c.Access.CreatorAdmin = nil
	r.clusters[c.Name] = c
	r.start(c)
	return reply{"cluster": c}, nil
}

// complete checks a new cluster and fills in EKS's defaults.
func (r *region) complete(c *clusterSpec) error {
	c.Version, c.Access.Mode = cmp.Or(c.Version, versionOf(newestMinor)), cmp.Or(c.Access.Mode, "CONFIG_MAP")
	c.Support.Type = cmp.Or(c.Support.Type, "EXTENDED")
	c.VPC.Public, c.VPC.Private = cmp.Or(c.VPC.Public, new(true)), cmp.Or(c.VPC.Private, new(false))
	if len(c.VPC.Sources) == 0 && *c.VPC.Public {
		c.VPC.Sources = []string{"0.0.0.0/0"}
	}
	role, known := r.role(c.RoleARN)
	switch {
	case !objectName.MatchString(c.Name) || len(c.Name) > 100:
		return invalid("The name parameter contains invalid characters. It should begin with letter or digit and can have any of the following characters: the set of Unicode letters, digits, hyphens and underscores.")
	case minor(c.Version) == 0:
		return invalid("unsupported Kubernetes version %s", c.Version)
	case !slices.Contains(accessModes, c.Access.Mode):
		return invalid("Invalid authentication mode: %s", c.Access.Mode)
	case !known:
		return invalid("Role with arn: %s, could not be assumed because it does not exist or the trusted entity is not correct", c.RoleARN)
	case !role.trust.Trusts("Service", "eks.amazonaws.com", "sts:AssumeRole"):
		return invalid("Role could not be assumed because the trusted entity is not correct")
	case !role.has("AmazonEKSClusterPolicy"):
		return invalid("The provided role doesn't have the Amazon EKS Managed Policies associated with it. Please ensure the following policies [arn:aws:iam::aws:policy/AmazonEKSClusterPolicy] are attached")
	}
	var logErr error
	c.Logging, logErr = logging{}.with(c.Logging)
	if err := cmp.Or(logErr, c.Tags.check(), r.checkEncryption(c.Encryption), c.checkEndpoint(), r.checkPlacement(&c.VPC)); err != nil {
		return err
	}
	return r.chooseServices(c)
}

// checkEncryption also puts a key in the place of an alias, as EKS does.
func (r *region) checkEncryption(configs []encryption) error {
	for i, e := range configs {
		if len(configs) > 1 || !slices.Equal(e.Resources, []string{"secrets"}) {
			return invalid("Invalid k8s resource and provider for encryption configuration")
		}
		if !strings.HasPrefix(e.Provider.Key, "arn:aws:kms:"+r.name+":") {
			return invalid("The keyArn for encryptionConfig must be that of a KMS key in %s", r.name)
		}
		if account, _, isAlias := strings.Cut(e.Provider.Key, ":alias/"); isAlias {
			configs[i].Provider.Key = account + ":key/" + awssim.UUID()
		}
	}
	return nil
}

// start makes the cluster active once its time has passed and its API server, if it gets one, serves.
func (r *region) start(c *cluster) {
	r.sandbox.Clusters.Set(sandbox.Cluster{ID: "eks-" + c.id, Authenticate: func(token string) (sandbox.User, bool) {
		return r.authenticate(c, token)
	}})
	var (
		access sandbox.Access
		err    error
	)
	converged := func() bool {
		access, err = r.sandbox.Clusters.Access("eks-" + c.id)
		return !errors.Is(err, sandbox.ErrPending)
	}
	r.when(r.delays.Cluster, converged, func() {
		served := err == nil
		if errors.Is(err, sandbox.ErrNoAPIServer) {
			access.Server = fmt.Sprintf("https://%s.gr7.%s.eks.invalid", strings.ToUpper(c.id), r.name)
			access.CA, err = madeUpCA(c.id)
		}
		if err = cmp.Or(err, r.enterVPC(c)); err != nil {
			c.Status, c.Health.Issues = "FAILED", []issue{{"InternalFailure", err.Error()}}
			return
		}
		c.Status, c.Endpoint, c.CA.Data = active, access.Server, access.CA
		c.Identity = reply{"oidc": reply{"issuer": fmt.Sprintf("https://oidc.eks.%s.invalid/id/%s", r.name, strings.ToUpper(c.id))}}
		r.admitInitialPrincipals(c)
		if served {
			r.play(c, access)
		}
	})
}

func describeCluster(_ *request, c *cluster) (any, error) { return reply{"cluster": c}, nil }

func listClusters(r *request) (any, error) { return list(r, "clusters", keys(r.clusters)) }

func describeClusterVersions(r *request) (any, error) {
	var all []reply
	for n := newestMinor; n >= oldestMinor; n-- {
		named := r.query["clusterVersions"]
		if (named == nil || slices.Contains(named, versionOf(n))) && (n == newestMinor || r.query.Get("defaultOnly") != "true") {
			all = append(all, reply{"clusterVersion": versionOf(n), "clusterType": "eks", "defaultVersion": n == newestMinor})
		}
	}
	return list(r, "clusterVersions", all)
}

func deleteCluster(r *request, c *cluster) (any, error) {
	switch {
	case c.Status == deleting:
		return reply{"cluster": c}, nil
	case c.Protected:
		return nil, wrongState("Cluster %s has deletion protection enabled and cannot be deleted.", c.Name)
	case c.Status == creating:
		return nil, inUse("Cannot delete because cluster %s is still being created", c.Name)
	case c.updates.running() != nil:
		return nil, inUse("Cannot delete because cluster %s currently has an update in progress", c.Name)
	case len(c.nodegroups) > 0:
		return nil, inUse("Cluster has nodegroups attached")
	case len(c.profiles) > 0:
		return nil, inUse("Cluster has Fargate profiles attached")
	}
	c.Status = deleting
	if c.stopPlayback != nil {
		c.stopPlayback()
	}
	r.sandbox.Clusters.Remove("eks-" + c.id)
	r.cloud.After(r.delays.DeleteCluster, func() {
		r.leaveVPC(c)
		delete(r.clusters, c.Name)
	})
	return reply{"cluster": c}, nil
}
