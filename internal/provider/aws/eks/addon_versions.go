package eks

import (
	"cmp"
	"context"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/strake-k8s/strake/internal/provider/aws"
)

// offer holds the versions of an add-on that run on the file's Kubernetes, and the default among them.
type offer struct {
	versions []string
	standard string
}

// keepsVersion reports whether neither an add-on's version nor its cluster's is to change.
func (f file) keepsVersion(seen *types.Addon) bool {
	if seen == nil || seen.Tags[kubernetesTag] != f.Kubernetes.Version {
		return false
	}
	want := f.eks.Addons[*seen.AddonName].Version
	return want == "" || want == sdk.ToString(seen.AddonVersion)
}

// readOffers asks before anything is made, since the control plane takes ten minutes and its upgrade cannot be undone.
func (c *cloud) readOffers(ctx context.Context, w *observed) (err error) {
	names := slices.DeleteFunc(sortedKeys(c.addons()), func(name string) bool { return c.keepsVersion(w.addons[name]) })
	w.offers, err = describeEach(ctx, names, func(ctx context.Context, name string) (o offer, _ error) {
		in := &eks.DescribeAddonVersionsInput{AddonName: &name, KubernetesVersion: &c.Kubernetes.Version}
		versions, err := aws.All(ctx, eks.NewDescribeAddonVersionsPaginator(c.api, in), func(page *eks.DescribeAddonVersionsOutput) (all []types.AddonVersionInfo) {
			for _, info := range page.Addons {
				all = append(all, info.AddonVersions...)
			}
			return all
		})
		for _, v := range versions {
			o.versions = append(o.versions, *v.AddonVersion)
			if slices.ContainsFunc(v.Compatibilities, func(k types.Compatibility) bool {
				return k.DefaultVersion && sdk.ToString(k.ClusterVersion) == c.Kubernetes.Version
			}) {
				o.standard = *v.AddonVersion
			}
		}
		return o, err
	})
	return err
}

// checkAddonVersions refuses the add-ons and versions that EKS does not offer.
func (p *planner) checkAddonVersions() {
	if o, asked := p.seen.offers[kubeProxy]; asked && len(o.versions) == 0 {
		p.refuse("EKS does not offer Kubernetes %s in %s: change kubernetes.version", p.Kubernetes.Version, p.eks.Region)
		return
	}
	for _, name := range sortedKeys(p.addons()) {
		switch o, want := p.seen.offers[name], p.eks.Addons[name].Version; {
		case p.keepsVersion(p.seen.addons[name]):
		case len(o.versions) == 0:
			p.refuse("EKS has no add-on %s for Kubernetes %s: check its name", name, p.Kubernetes.Version)
		case want != "" && !slices.Contains(o.versions, want):
			p.refuse("EKS has no version %s of the add-on %s for Kubernetes %s: choose another, such as %s",
				want, name, p.Kubernetes.Version, cmp.Or(o.standard, o.versions[0]))
		}
	}
}

// route returns the version that an installed add-on should have, and those on the way. That is the file's, else its
// own until an upgrade moves it on to EKS's default.
func (p *planner) route(seen *types.Addon) (through []string, want string) {
	name, have := *seen.AddonName, sdk.ToString(seen.AddonVersion)
	o := p.seen.offers[name]
	ahead := slices.Contains(o.versions, have) && semantic(o.standard).LessThan(semantic(have))
	if want = p.eks.Addons[name].Version; want == "" && !ahead {
		want = o.standard
	}
	if want = cmp.Or(want, have); name == vpcCNI || name == identityAgent {
		through = hops(have, want, o.versions)
	}
	return through, want
}

// semantic parses a version. Text that is not a version sorts lowest.
func semantic(text string) *version.Version {
	if parsed, err := version.ParseSemantic(text); err == nil {
		return parsed
	}
	return version.MajorMinor(0, 0)
}

// hops returns the newest version of each minor one between two, for the add-ons that AWS says to move by one at a time.
func hops(from, to string, offered []string) []string {
	a, b := semantic(from).Minor(), semantic(to).Minor()
	between := slices.DeleteFunc(slices.Clone(offered), func(v string) bool { return semantic(v).Minor() <= min(a, b) || semantic(v).Minor() >= max(a, b) })
	slices.SortFunc(between, func(x, y string) int {
		order, _ := semantic(y).Compare(x)
		return order
	})
	between = slices.CompactFunc(between, func(x, y string) bool { return semantic(x).Minor() == semantic(y).Minor() })
	if a < b {
		slices.Reverse(between)
	}
	return between
}
