package config

import (
	"cmp"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// longestReleaseName is Helm's limit.
const longestReleaseName = 53

func (l *loader) addons() {
	all := map[string]location{}
	for _, at := range l.root.at("addons").each() {
		all[at.name] = at
		addon := l.Addons[at.name]
		at.mustKey("the add-on name", shortNameRule(longestReleaseName))
		if cni := l.Kubernetes.CNI; at.name == string(cni) && cni != v1.CNINone && cni != v1.CNIVXLAN && !l.Managed {
			at.failKey("kubernetes.cni already installs %s: to use a chart of your own, set it to none", cni)
		}
		at.at("namespace").must(nameRule)
		addon.Namespace = cmp.Or(addon.Namespace, "default")
		at.at("timeout").must(durationRule)
		addon.Timeout = cmp.Or(addon.Timeout, "5m")

		switch helm, manifests := at.at("helm"), at.at("manifests"); {
		case helm.ok() && manifests.ok():
			manifests.failKey("an add-on has helm or manifests, not both: make it two add-ons")
		case manifests.ok() && len(addon.Manifests) == 0:
			manifests.fail("manifests needs at least one file or folder")
		case !helm.written() && !manifests.written():
			at.failKey("the add-on needs helm or manifests")
		}
		if addon.Helm != nil {
			l.chart(at.at("helm"), addon.Helm)
		}
		for i, manifest := range at.at("manifests").each() {
			if strings.Contains(addon.Manifests[i], "://") {
				manifest.must(manifestURLRule)
				continue
			}
			manifest.must(func(text string) string { return unless(text != "", "is not the path of a local file or folder") })
			addon.Manifests[i] = l.path(manifest)
		}
		l.Addons[at.name] = addon
	}
	checkOrder(all, "there is no add-on")
}

var checksumRule = pattern(`sha256=[0-9A-Fa-f]{64}`,
	"needs the checksum of its content: end it with #sha256= and the 64 digits that `sha256sum` prints")

func manifestURLRule(text string) string {
	address, checksum, _ := strings.Cut(text, "#")
	address, _, _ = strings.Cut(address, "?")
	return cmp.Or(webURLRule(address), checksumRule(checksum))
}

func (l *loader) chart(at location, helm *v1.Helm) {
	// Values has all that they say.
	helm.ValuesFiles = nil
	chart, repo, version := at.at("chart"), at.at("repo"), at.at("version")
	switch {
	case !chart.ok():
		repo.must(webURLRule)
		version.must(chartVersionRule)
		return
	case strings.HasPrefix(helm.Chart, "oci://"):
		chart.must(urlRule("oci"))
		repo.forbid("repo means nothing with an oci:// chart, which names its own registry")
	case strings.Contains(helm.Chart, "://"):
		chart.fail("chart is a name in repo, an oci:// reference or a folder: the URL of a repository goes in repo")
		return
	case repo.written():
		chart.must(chartNameRule)
		repo.must(webURLRule)
	default:
		version.forbid("with no repo, chart is a folder, which has its own version: add repo, or remove version")
		helm.Chart = l.path(chart)
		return
	}
	if !version.written() {
		version.fail("version is required unless the chart is a folder")
	}
	version.must(chartVersionRule)
}
