package decort

import (
	"cmp"
	"crypto/x509"
	"fmt"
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

type problems []config.Problem

// unless notes a problem at a dotted path, in a pool if one is named.
func (p *problems) unless(ok bool, pool, path, format string, args ...any) {
	if !ok {
		*p = append(*p, config.Problem{Pool: pool, Path: strings.Split(path, "."), Message: fmt.Sprintf(format, args...)})
	}
}

const own = "provider.decort."

// complete reads the certificates that the file names by path.
func complete(c *config.Cluster) []config.Problem {
	var p problems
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
		p.unless(err == nil, "", own+name, "%s %v", name, err)
		p.unless(err != nil || x509.NewCertPool().AppendCertsFromPEM([]byte(*text)) && !strings.Contains(*text, "PRIVATE KEY"),
			"", own+name, "%s must be PEM certificates with no private key, or the path of a file of them", name)
	}
	return p
}

func check(c *config.Cluster) []config.Problem {
	var p problems
	if c.Provider.DECORT == nil {
		return nil
	}
	p.platform(c.Provider.DECORT)
	p.kubernetes(c.Provider.DECORT, c.Kubernetes)
	p.pools(c)
	return p
}

var sysctlName = regexp.MustCompile(`^[a-z0-9_]+([./][\w-]+)+$`)

func (p *problems) platform(d *v1.DECORT) {
	for name, id := range map[string]int{"resourceGroupID": d.ResourceGroupID, "catalogItemID": d.CatalogItemID} {
		p.unless(id > 0, "", own+name, "%s must be an id, from 1", name)
	}
	for name, id := range map[string]int{"externalNetworkID": d.ExternalNetworkID, "vinsID": d.VINSID} {
		p.unless(id >= 0, "", own+name, "%s cannot be negative", name)
	}
	for name, url := range map[string]string{"controllerURL": d.ControllerURL, "oauth2URL": d.OAuth2URL} {
		p.unless(url == "" || api.IsURL(url), "", own+name, "%s %s", name, api.URLRule)
	}
	p.unless(d.CACertificate == "" || !d.AllowUnverifiedTLS, "", own+"allowUnverifiedTLS",
		"allowUnverifiedTLS would make caCertificate meaningless: remove one of them")
	p.unless(!HasMark(d.Description), "", own+"description", "description %s", MarkRule)
	t := d.Timeouts
	for name, limit := range map[string]v1.Duration{"create": t.Create, "read": t.Read, "update": t.Update, "delete": t.Delete, "default": t.Default} {
		p.unless(limit == "" || limit.Value() > 0, "", own+"timeouts."+name, "%s must be a length of time, such as 30m", name)
	}
	balancer := d.LoadBalancer
	for name, used := range map[string]bool{"highlyAvailable": balancer.HighlyAvailable, "sysctls": len(balancer.Sysctls) > 0} {
		p.unless(!used || hasBalancer(d), "", own+"loadBalancer."+name, "%s means nothing with enabled: false; remove it", name)
	}
	for name, value := range balancer.Sysctls {
		if !sysctlName.MatchString(name) || value == "" || strings.ContainsAny(value, "\r\n") {
			*p = append(*p, config.Problem{Path: []string{"provider", "decort", "loadBalancer", "sysctls", name},
				Message: "a sysctl has a name such as net.core.somaxconn, and a value of one line"})
		}
	}
}

func (p *problems) kubernetes(d *v1.DECORT, k v1.Kubernetes) {
	p.unless(k.CNI != "" || d.NetworkPlugin != "", "", "kubernetes.cni",
		"the decort provider needs kubernetes.cni: calico or flannel, or another of the catalogue item's as provider.decort.networkPlugin")
	p.unless(k.CNI == "" || d.NetworkPlugin == "", "", own+"networkPlugin", "give networkPlugin or kubernetes.cni, not both")
	p.unless(k.CNI != v1.CNIVXLAN && k.CNI != v1.CNINone, "", "kubernetes.cni",
		"the platform installs the pod network, and has no %s: use calico or flannel", k.CNI)
	const elsewhere = "the decort provider cannot honour %s: set kubernetes.kubeadm.cluster.networking.%s"
	p.unless(k.PodCIDR == "", "", "kubernetes.podCIDR", elsewhere, "podCIDR", "podSubnet")
	p.unless(k.ServiceCIDR == "", "", "kubernetes.serviceCIDR", elsewhere, "serviceCIDR", "serviceSubnet")
}

func (p *problems) pools(c *config.Cluster) {
	masters, groups := "", map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		pool := c.Pools[name]
		p.unless(pool.DECORT.StorageEndpointID >= 0, name, "decort.storageEndpointID", "storageEndpointID cannot be negative")
		p.unless(pool.DECORT.StoragePool == "" || pool.DECORT.StorageEndpointID != 0, name, "decort.storagePool",
			"storagePool needs the storageEndpointID that it belongs to")
		if pool.Role == v1.RoleControlPlane {
			p.unless(masters == "", name, "role", "a cluster on DECORT has one control-plane pool, and that is %s", masters)
			masters = cmp.Or(masters, name)
			p.masters(name, pool, c.PoolSettings(name))
			continue
		}
		group := cmp.Or(pool.DECORT.GroupName, name)
		p.unless(len([]rune(group)) >= ShortestGroupName && group == strings.TrimSpace(group), name, "decort.groupName",
			"the platform wants a group's name to have three characters or more, and no space at an end: rename the pool, or set decort.groupName")
		p.unless(groups[group] == "", name, "decort.groupName", "the pool %s already has the group name %s", groups[group], group)
		groups[group] = name
		p.unless(pool.Count == nil || *pool.Count != 0, name, "count", "a worker group on DECORT cannot be empty: remove the pool")
		var cloudConfig map[string]any
		p.unless(yaml.Unmarshal([]byte(c.PoolSettings(name).UserData), &cloudConfig) == nil, name, "userData",
			"on DECORT, userData must be a cloud-config document in YAML: put a script under its runcmd")
	}
	p.unless(len(groups) > 0, "", "pools", "a cluster on DECORT needs a pool of workers")
	first := c.Provider.DECORT.FirstPool
	p.unless(first == "" || slices.Contains(slices.Collect(maps.Values(groups)), first), "", own+"firstPool", "there is no pool of workers called %s", first)
}

func (p *problems) masters(name string, pool v1.Pool, settings v1.Settings) {
	p.unless(pool.Count == nil || slices.Contains([]int{1, 3, 5}, *pool.Count), name, "count", "a cluster on DECORT has 1, 3 or 5 control planes")
	for path, used := range map[string]bool{
		"labels": len(settings.Labels) > 0, "annotations": len(settings.Annotations) > 0, "taints": len(settings.Taints) > 0,
		"userData": settings.UserData != "", "decort.groupName": pool.DECORT.GroupName != "",
	} {
		p.unless(!used, name, path, "on DECORT only workers take %s: set it in their pools alone", path)
	}
}
