package decort

import (
	"cmp"
	"crypto/x509"
	"maps"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

// ShortestGroupName is the fewest characters in the name of a worker group.
const ShortestGroupName = 3

// complete reads the certificates that the file names by path.
func complete(c *config.Cluster) []config.Problem {
	own := config.NewChecker().At("provider", "decort")
	d := c.Provider.DECORT
	if d == nil {
		return nil
	}
	for name, text := range map[string]*string{"caCertificate": &d.CACertificate, "oidcCertificate": &d.OIDCCertificate} {
		var err error
		if *text != "" && !strings.Contains(*text, "-----BEGIN") {
			*text, err = c.ReadLocal(*text)
		} else if *text == "" {
			continue
		}
		own.At(name).Require(err == nil, "%s %v", name, err)
		own.At(name).Require(err != nil || x509.NewCertPool().AppendCertsFromPEM([]byte(*text)) && !strings.Contains(*text, "PRIVATE KEY"),
			"%s must be PEM certificates with no private key, or the path of a file of them", name)
	}
	return own.Problems()
}

func check(c *config.Cluster) []config.Problem {
	root := config.NewChecker()
	if c.Provider.DECORT == nil {
		return nil
	}
	checkPlatform(root.At("provider", "decort"), c.Provider.DECORT)
	checkKubernetes(root, c.Provider.DECORT, c.Kubernetes)
	checkPools(root, c)
	return root.Problems()
}

var sysctlName = regexp.MustCompile(`^[a-z0-9_]+([./][\w-]+)+$`)

func checkPlatform(own config.Checker, d *v1.DECORT) {
	for name, id := range map[string]int{"resourceGroupID": d.ResourceGroupID, "catalogItemID": d.CatalogItemID} {
		own.At(name).Require(id > 0, "%s must be an id, from 1", name)
	}
	for name, id := range map[string]int{"externalNetworkID": d.ExternalNetworkID, "vinsID": d.VINSID} {
		own.At(name).Require(id >= 0, "%s cannot be negative", name)
	}
	for name, url := range map[string]string{"controllerURL": d.ControllerURL, "oauth2URL": d.OAuth2URL} {
		own.At(name).Require(url == "" || api.IsURL(url), "%s %s", name, api.URLRule)
	}
	own.At("allowUnverifiedTLS").Require(d.CACertificate == "" || !d.AllowUnverifiedTLS,
		"allowUnverifiedTLS would make caCertificate meaningless: remove one of them")
	own.At("description").Require(!HasMark(d.Description), "description %s", MarkRule)
	t := d.Timeouts
	for name, limit := range map[string]v1.Duration{"create": t.Create, "read": t.Read, "update": t.Update, "delete": t.Delete, "default": t.Default} {
		own.At("timeouts", name).Require(limit == "" || limit.Value() > 0, "%s must be a length of time, such as 30m", name)
	}
	balancer := d.LoadBalancer
	for name, used := range map[string]bool{"highlyAvailable": balancer.HighlyAvailable, "sysctls": len(balancer.Sysctls) > 0} {
		own.At("loadBalancer", name).Require(!used || hasBalancer(d), "%s means nothing with enabled: false; remove it", name)
	}
	for name, value := range balancer.Sysctls {
		own.At("loadBalancer", "sysctls", name).Require(sysctlName.MatchString(name) && value != "" && !strings.ContainsAny(value, "\r\n"),
			"a sysctl has a name such as net.core.somaxconn, and a value of one line")
	}
}

func checkKubernetes(root config.Checker, d *v1.DECORT, k v1.Kubernetes) {
	root.At("kubernetes", "cni").Require(k.CNI != "" || d.NetworkPlugin != "",
		"the decort provider needs kubernetes.cni: calico or flannel, or another of the catalogue item's as provider.decort.networkPlugin")
	root.At("provider", "decort", "networkPlugin").Require(k.CNI == "" || d.NetworkPlugin == "", "give networkPlugin or kubernetes.cni, not both")
	root.At("kubernetes", "cni").Require(k.CNI != v1.CNIVXLAN && k.CNI != v1.CNINone,
		"the platform installs the pod network, and has no %s: use calico or flannel", k.CNI)
	const elsewhere = "the decort provider cannot honour %s: set kubernetes.kubeadm.cluster.networking.%s"
	root.At("kubernetes", "podCIDR").Require(k.PodCIDR == "", elsewhere, "podCIDR", "podSubnet")
	root.At("kubernetes", "serviceCIDR").Require(k.ServiceCIDR == "", elsewhere, "serviceCIDR", "serviceSubnet")
}

func checkPools(root config.Checker, c *config.Cluster) {
	masters, groups := "", map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		pool, at := c.Pools[name], root.Pool(name)
		at.At("decort", "storageEndpointID").Require(pool.DECORT.StorageEndpointID >= 0, "storageEndpointID cannot be negative")
		at.At("decort", "storagePool").Require(pool.DECORT.StoragePool == "" || pool.DECORT.StorageEndpointID != 0,
			"storagePool needs the storageEndpointID that it belongs to")
		if pool.Role == v1.RoleControlPlane {
			at.At("role").Require(masters == "", "a cluster on DECORT has one control-plane pool, and that is %s", masters)
			masters = cmp.Or(masters, name)
			checkMasters(at, pool, c.PoolSettings(name))
			continue
		}
		group := cmp.Or(pool.DECORT.GroupName, name)
		at.At("decort", "groupName").Require(len([]rune(group)) >= ShortestGroupName && group == strings.TrimSpace(group),
			"the platform wants a group's name to have three characters or more, and no space at an end: rename the pool, or set decort.groupName")
		at.At("decort", "groupName").Require(groups[group] == "", "the pool %s already has the group name %s", groups[group], group)
		groups[group] = name
		at.At("count").Require(pool.Count == nil || *pool.Count != 0, "a worker group on DECORT cannot be empty: remove the pool")
		var cloudConfig map[string]any
		at.At("userData").Require(yaml.Unmarshal([]byte(c.PoolSettings(name).UserData), &cloudConfig) == nil,
			"on DECORT, userData must be a cloud-config document in YAML: put a script under its runcmd")
	}
	root.At("pools").Require(len(groups) > 0, "a cluster on DECORT needs a pool of workers")
	first := c.Provider.DECORT.FirstPool
	root.At("provider", "decort", "firstPool").Require(first == "" || slices.Contains(slices.Collect(maps.Values(groups)), first), "there is no pool of workers called %s", first)
}

func checkMasters(at config.Checker, pool v1.Pool, settings v1.Settings) {
	at.At("count").Require(pool.Count == nil || slices.Contains([]int{1, 3, 5}, *pool.Count), "a cluster on DECORT has 1, 3 or 5 control planes")
	for path, used := range map[string]bool{
		"labels": len(settings.Labels) > 0, "annotations": len(settings.Annotations) > 0, "taints": len(settings.Taints) > 0,
		"userData": settings.UserData != "", "decort.groupName": pool.DECORT.GroupName != "",
	} {
		at.At(strings.Split(path, ".")...).Require(!used, "on DECORT only workers take %s: set it in their pools alone", path)
	}
}
