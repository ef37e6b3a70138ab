package upcloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

// defaultRoot is the GiB of a root disk where neither the file nor the plan has a size.
const defaultRoot = 50

// defaultTier is that of a disk where neither the file nor the plan has one.
const defaultTier = "maxiops"

// catalog is what UpCloud offers.
type catalog struct {
	zones         []client.Zone
	plans         []client.Plan
	sizes         []client.Size
	templates     []client.Storage
	balancerPlans []client.BalancerPlan
}

// needsCatalog reports whether the file names anything that the cluster does not have already.
func (u *upcloud) needsCatalog(w *observed) bool {
	byNode := map[string]*server{}
	for _, s := range w.servers {
		byNode[s.label(nodeLabel)] = s
	}
	for _, node := range u.Cluster.Nodes {
		s := byNode[node.Name]
		if !node.Skipped() && (s == nil || len(engine.Differing(imageField(s, node))) > 0 || len(sizeFields(s, node)) > 0) {
			return true
		}
	}
	for name := range u.services {
		if w.balancers[name].Plan != u.settings.LoadBalancerPlan {
			return true
		}
	}
	return w.network.UUID == ""
}

func (u *upcloud) readCatalog(ctx context.Context) (*catalog, error) {
	var c catalog
	all, ctx := errgroup.WithContext(ctx)
	all.Go(func() (err error) { c.zones, err = u.api.Zones(ctx); return err })
	all.Go(func() (err error) { c.plans, err = u.api.Plans(ctx); return err })
	all.Go(func() (err error) { c.sizes, err = u.api.Sizes(ctx); return err })
	all.Go(func() (err error) { c.templates, err = u.api.Templates(ctx); return err })
	all.Go(func() (err error) { c.balancerPlans, err = u.api.BalancerPlans(ctx); return err })
	if err := all.Wait(); err != nil {
		return nil, err
	}
	// An account's own template serves in one zone.
	c.templates = slices.DeleteFunc(c.templates, func(t client.Storage) bool { return t.Zone != "" && t.Zone != u.settings.Zone })
	return &c, nil
}

// offers returns the catalog. A plan has not read it where only --replace asks for a new server.
func (u *upcloud) offers(ctx context.Context) (_ *catalog, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.catalog == nil {
		u.catalog, err = u.readCatalog(ctx)
	}
	return u.catalog, explain(err)
}

// refuseUnknown checks what the plan would newly ask for. What a server has already may have been withdrawn since.
func (u *upcloud) refuseUnknown(nodes []config.Node, services map[string]service) error {
	c := u.catalog
	if c == nil || len(nodes) == 0 {
		return nil
	}
	if err := known("zone", u.settings.Zone, c.zones, func(z client.Zone) string { return z.ID }); err != nil {
		return err
	}
	var errs []error
	usesPlan := u.Cluster.Wants(config.LoadBalancer)
	for name := range services {
		usesPlan = usesPlan || u.balancers[name].Plan != u.settings.LoadBalancerPlan
	}
	if usesPlan {
		errs = append(errs, known("load balancer plan", u.settings.LoadBalancerPlan, c.balancerPlans, func(p client.BalancerPlan) string { return p.Name }))
	}
	for _, node := range nodes {
		s := u.serverOf(node.Name)
		if node.Skipped() {
			continue
		}
		fresh := s == nil || len(u.immutableFields(s, node)) > 0
		if fresh {
			_, err := c.template(node.Image)
			errs = append(errs, err)
		}
		if fresh || len(sizeFields(s, node)) > 0 {
			errs = append(errs, c.checkSize(node.Machine))
		}
	}
	// The nodes of a pool would each report the same mistake.
	said := map[string]bool{}
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool {
		twice := said[fmt.Sprint(err)]
		said[fmt.Sprint(err)] = true
		return twice
	})...)
}

func known[T any](what, name string, offered []T, nameOf func(T) string) error {
	names := make([]string, len(offered))
	for i, one := range offered {
		names[i] = nameOf(one)
	}
	if slices.Contains(names, name) {
		return nil
	}
	return fmt.Errorf("UpCloud has no %s %q%s", what, name, nearest(name, names))
}

func (c *catalog) checkSize(m v1.Machine) error {
	if m.Type != "" {
		return known("plan", m.Type, c.plans, func(p client.Plan) string { return p.Name })
	}
	want := customSize(m)
	if slices.Contains(c.sizes, want) || len(c.sizes) == 0 {
		return nil
	}
	distance := func(s client.Size) client.Number {
		cores, memory := s.Cores-want.Cores, s.Memory-want.Memory
		return max(cores, -cores)*4096 + max(memory, -memory)
	}
	near := slices.MinFunc(c.sizes, func(a, b client.Size) int { return cmp.Compare(distance(a), distance(b)) })
	return fmt.Errorf("UpCloud has no server with cpu %d and memory %dGi; the nearest has cpu %d and memory %dGi",
		want.Cores, want.Memory/1024, near.Cores, near.Memory/1024)
}

var shortImage = regexp.MustCompile(`^(debian|ubuntu)-([0-9.]+)$`)

// template finds one by its UUID, its title, or a short name such as debian-13.
func (c *catalog) template(image string) (client.Storage, error) {
	matching := func(match func(client.Storage) bool) []client.Storage {
		return slices.DeleteFunc(slices.Clone(c.templates), func(t client.Storage) bool { return !match(t) })
	}
	found := matching(func(t client.Storage) bool { return t.UUID == image || t.Title == image })
	if short := shortImage.FindStringSubmatch(image); short != nil && len(found) == 0 {
		// The bracket holds the release's name. Variants, such as those with drivers, say more.
		title := regexp.MustCompile(`^` + map[string]string{"debian": "Debian GNU/Linux ", "ubuntu": "Ubuntu Server "}[short[1]] +
			regexp.QuoteMeta(short[2]) + `( LTS)? \(\w+( \w+)?\)$`)
		found = matching(func(t client.Storage) bool { return t.Zone == "" && title.MatchString(t.Title) })
	}
	usable := matching(func(t client.Storage) bool { return t.TemplateType != "native" })
	titles := make([]string, len(usable))
	for i, t := range usable {
		titles[i] = t.Title
	}
	switch {
	case len(found) == 0:
		return client.Storage{}, fmt.Errorf("UpCloud has no template %q%s", image, nearest(image, titles))
	case len(found) > 1:
		return client.Storage{}, fmt.Errorf("the templates %s and %s are both %q: give a UUID as the image", found[0].UUID, found[1].UUID, image)
	case found[0].TemplateType == "native":
		return client.Storage{}, fmt.Errorf("the template %q has no cloud-init, by which a new server gets the host key that Strake verifies. Choose one that has%s",
			found[0].Title, nearest(found[0].Title, titles))
	}
	return found[0], nil
}

// rootSize is the file's, or else what the plan's price includes.
func (c *catalog) rootSize(m v1.Machine, template client.Storage) client.Number {
	if m.RootDisk != "" {
		return gibibytes(m.RootDisk)
	}
	var included client.Number
	if i := slices.IndexFunc(c.plans, func(p client.Plan) bool { return p.Name == m.Type }); i >= 0 {
		included = c.plans[i].Storage
	}
	return max(cmp.Or(included, defaultRoot), smallestRoot, template.Size)
}

// rootTier is that of the disk which the plan's price includes.
func (c *catalog) rootTier(m v1.Machine) string {
	if i := slices.IndexFunc(c.plans, func(p client.Plan) bool { return p.Name == m.Type }); i >= 0 {
		return cmp.Or(c.plans[i].Tier, defaultTier)
	}
	return defaultTier
}

func customSize(m v1.Machine) client.Size {
	if m.Type != "" {
		return client.Size{}
	}
	return client.Size{Cores: client.Number(m.CPU.Value()), Memory: gibibytes(m.Memory) * 1024}
}

func gibibytes(q v1.Quantity) client.Number {
	bytes := q.Value()
	return client.Number(bytes>>30 + min(bytes&(1<<30-1), 1))
}

func showGi(n client.Number) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf("%dGi", n)
}

func phrase(words []string) string {
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}
