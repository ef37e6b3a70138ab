// Package decort imports Terraform configurations of the vendor's DECORT provider.
package decort

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/terraform"
)

// Format returns the format.
func Format() importer.Format {
	return importer.Format{Name: "decort", Takes: "a .tf file or a folder, with decort_k8s and decort_k8s_wg", Convert: convert}
}

type converter struct {
	*importer.Import

	own *v1.DECORT
}

func isResource(block *hclsyntax.Block, kind string) bool {
	return block.Type == "resource" && len(block.Labels) == 2 && block.Labels[0] == kind
}

func convert(im *importer.Import, path string) error {
	module, err := terraform.Load(im, path)
	if err != nil {
		return err
	}
	c := converter{im, &v1.DECORT{}}
	im.Cluster.Provider.DECORT = c.own
	cluster, err := c.firstCluster(module, path)
	if err != nil {
		return err
	}
	for _, block := range module.Blocks {
		var take func(*importer.Field)
		switch {
		case block == cluster:
			continue
		case block.Type == "provider" && slices.Equal(block.Labels, []string{"decort"}) && serves(block, cluster):
			take = c.provider
		case isResource(block, "decort_k8s_wg") && belongs(block, cluster):
			take = c.addedGroup
		case block.Type == "terraform":
			take = settings
		default:
			if err := module.Skip(block, whyNot(block)); err != nil {
				return err
			}
			continue
		}
		instances, err := module.Fields(block)
		if err != nil {
			return err
		}
		for _, instance := range instances {
			take(instance)
		}
	}
	c.dropFirstPool()
	return module.SkipUnused()
}

const oneCluster = "a cluster file holds one cluster, and this is or belongs to another"

func (c converter) firstCluster(module *terraform.Module, path string) (*hclsyntax.Block, error) {
	for _, block := range module.Blocks {
		if !isResource(block, "decort_k8s") {
			continue
		}
		instances, err := module.Fields(block)
		if err != nil {
			return nil, err
		}
		if len(instances) > 0 {
			for _, other := range instances[1:] {
				other.Skip(oneCluster)
			}
			c.cluster(instances[0])
			return block, nil
		}
	}
	for _, block := range module.Blocks {
		at := document.Position{Line: block.TypeRange.Start.Line, Column: block.TypeRange.Start.Column}
		switch file := block.TypeRange.Filename; {
		case isResource(block, "decort_k8s"):
			return nil, c.Fail(file, at, "count or for_each makes no cluster here, or is not known: set its variables in terraform.tfvars")
		case isResource(block, "decort_k8s_wg"):
			return nil, c.Fail(file, at, "this worker group joins a cluster that is not described here: give the folder that also has its decort_k8s")
		case block.Type == "data" && len(block.Labels) > 0 && strings.HasPrefix(block.Labels[0], "decort_k8s"):
			return nil, c.Fail(file, at, "a data source only looks up what exists: give the configuration that has the decort_k8s resource")
		}
	}
	return nil, c.Fail(path, document.Position{}, "there is no decort_k8s resource here: give the file or the module's folder that has it")
}

// serves reports whether a provider block is the one that a resource uses.
func serves(provider, resource *hclsyntax.Block) bool {
	var alias, wanted string
	if attribute := provider.Body.Attributes["alias"]; attribute != nil {
		if template, ok := attribute.Expr.(*hclsyntax.TemplateExpr); ok && template.IsStringLiteral() {
			value, _ := template.Value(nil)
			alias = value.AsString()
		}
	}
	if attribute := resource.Body.Attributes["provider"]; attribute != nil {
		traversal, _ := hcl.AbsTraversalForExpr(attribute.Expr)
		wanted = second(traversal)
	}
	return alias == wanted
}

func second(traversal hcl.Traversal) string {
	if len(traversal) < 2 {
		return ""
	}
	attribute, _ := traversal[1].(hcl.TraverseAttr)
	return attribute.Name
}

// belongs reports whether a worker group names no other cluster. It takes out a k8s_id that names this one.
func belongs(group, cluster *hclsyntax.Block) bool {
	id := group.Body.Attributes["k8s_id"]
	if id == nil {
		return true
	}
	for _, traversal := range id.Expr.Variables() {
		if traversal.RootName() == "decort_k8s" && second(traversal) == cluster.Labels[1] {
			delete(group.Body.Attributes, "k8s_id")
			return true
		} else if root := traversal.RootName(); root == "decort_k8s" || root == "data" {
			return false
		}
	}
	return true
}

func whyNot(block *hclsyntax.Block) string {
	switch {
	case isResource(block, "decort_k8s"), isResource(block, "decort_k8s_wg"):
		return oneCluster
	case block.Type == "output":
		return "`strake status -o json` and `strake kubeconfig` take the place of outputs"
	case block.Type == "module":
		return "modules are not followed: give a module's own folder"
	}
	return "it is no part of the cluster, so it stays with Terraform"
}

func settings(f *importer.Field) {
	f.Get("required_providers").Use()
	f.Get("required_version").Use()
	f.SkipRest("it is Terraform's own; for Strake's state, see the file's state")
}

func (c converter) provider(f *importer.Field) {
	f.Get("alias").Use()
	url := func(key string) string {
		if strings.ContainsAny(f.Get(key).Peek(), "@?") {
			f.Get(key).Skip("it holds a login: set DECORT_%s", strings.ToUpper(key))
		}
		return strings.TrimRight(f.Get(key).Text(), "/")
	}
	c.own.ControllerURL, c.own.OAuth2URL = url("controller_url"), url("oauth2_url")
	c.own.Domain, c.own.AllowUnverifiedTLS = f.Get("domain").Text(), f.Get("allow_unverified_ssl").Bool()
	c.own.Authenticator = v1.DECORTAuthenticator(strings.Replace(strings.ToLower(f.Get("authenticator").Text()), "oauth2", "decs3o", 1))
	for _, key := range []string{"app_id", "app_secret", "user", "password", "jwt", "bvs_user", "bvs_password"} {
		if login := f.Get(key); login.Peek() == "" {
			login.Use()
		} else {
			login.Skip("credentials stay out of the file: set DECORT_%s", strings.ToUpper(key))
		}
	}
	f.SkipRest("Strake logs in afresh for each run, and has no such setting")
}

// noID is an id that no platform has, so that a plan stops until the user puts in the right one.
const noID = 999999999

func (c converter) id(f *importer.Field, key, field string, required bool) int {
	if f.Skipped(key) {
		c.Comment(importer.At{"provider", "decort", field}, "Put in the id: %s cannot be worked out offline.", key)
		return noID
	}
	if required && f.Get(key) == nil {
		f.Reject("needs %s", key)
	}
	return f.Get(key).Int()
}

func (c converter) cluster(f *importer.Field) {
	name, own := f.Get("name").Text(), c.own
	if c.Cluster.Name = cmp.Or(importer.Name(name), importer.Name(strings.TrimPrefix(f.Key, "decort_k8s.")), "decort"); name == "" {
		c.Comment(importer.At{"name"}, "The input gives no name, so this is the resource's.")
	} else if name != c.Cluster.Name {
		own.Name = name
	}
	own.Description = f.Get("desc").Screen().Text()
	own.ResourceGroupID = c.id(f, "rg_id", "resourceGroupID", true)
	own.CatalogItemID = c.id(f, "k8sci_id", "catalogItemID", true)
	own.ExternalNetworkID = c.id(f, "extnet_id", "externalNetworkID", false)
	own.VINSID = c.id(f, "vins_id", "vinsID", false)
	own.ExternalNetworkOnly = f.Get("extnet_only").Bool()
	own.DeletePermanently = f.Get("permanently").Bool()
	c.Cluster.Stopped = !f.Get("start").BoolOr(true)
	for _, limits := range f.Get("timeouts").Items() {
		limit := func(key string) v1.Duration { return v1.Duration(limits.Get(key).Text()) }
		own.Timeouts = v1.DECORTTimeouts{Create: limit("create"), Read: limit("read"), Update: limit("update"), Delete: limit("delete"), Default: limit("default")}
	}
	c.balancer(f)
	c.kubernetes(f)
	c.pools(f)
	for _, rules := range f.Get("lifecycle").Items() {
		if rules.Get("prevent_destroy").Bool() {
			c.Cluster.Defaults.Protect = new(true)
		}
	}
	meta(f)
}

// meta accounts for the arguments that any resource can have.
func meta(f *importer.Field) {
	for _, rules := range f.Get("lifecycle").Items() {
		rules.SkipRest("it steers Terraform itself")
	}
	f.Get("provisioner").Skip("Strake runs no provisioners: use addons")
}

func (c converter) balancer(f *importer.Field) {
	balancer := &c.own.LoadBalancer
	if f.Skipped("with_lb") {
		c.Comment(importer.At{"provider", "decort", "loadBalancer"}, "with_lb cannot be worked out offline, so nothing is opened.")
	}
	if !f.Get("with_lb").BoolOr(!f.Skipped("with_lb")) {
		balancer.Enabled = new(false)
		if f.Get("ha_mode").Bool() {
			f.Get("ha_mode").Skip("there is no load balancer")
		}
		f.Get("lb_sysctl_params").SkipRest("there is no load balancer")
		return
	}
	balancer.HighlyAvailable = f.Get("ha_mode").Bool()
	for _, item := range f.Get("lb_sysctl_params").Items() {
		for _, entry := range item.Entries() {
			importer.Set(&balancer.Sysctls, entry.Key, entry.Text())
		}
	}
}
