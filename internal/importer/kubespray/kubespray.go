// Package kubespray imports the variables of Kubespray's UpCloud module, and Ansible inventories with its groups.
package kubespray

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/terraform"
)

// Format returns the format.
func Format() importer.Format {
	return importer.Format{Name: "kubespray", Takes: "UpCloud .tfvars or .tfvars.json; an INI or YAML inventory, or its folder", Convert: convert}
}

var (
	variablesShape = regexp.MustCompile(`(?m)^\s*machines\s*=|"machines"\s*:`)
	yamlShape      = regexp.MustCompile(`\A(?:\s*#.*\n)*\s*(?:---|\{|[\w"'-]+:\s)`)
)

const vaultMark = "$ANSIBLE_VAULT"

func convert(im *importer.Import, path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		if path, err = inventoryIn(im, path); err != nil {
			return err
		}
	}
	text, err := im.ReadText(path)
	if err != nil {
		return err
	}
	var root *importer.Field
	switch extension := filepath.Ext(path); {
	case strings.HasPrefix(text, vaultMark):
		return im.Fail(path, document.Position{}, "this is encrypted: give the file that `ansible-vault view` prints")
	case strings.Contains(filepath.Base(path), ".tfvars"), extension == ".tf", variablesShape.MatchString(text):
		if root, err = terraform.Variables(im, path, text); err != nil {
			return err
		}
		return convertUpCloud(im, root)
	case extension == ".yml", extension == ".yaml", extension == ".json", extension != ".ini" && yamlShape.MatchString(text):
		root, err = parseYAML(im, path, text)
	default:
		root, err = parseINI(im, path, text)
	}
	if err != nil {
		return err
	}
	inv, err := readInventory(im, root)
	if err != nil {
		return err
	}
	return convertHosts(im, inv)
}

func inventoryIn(im *importer.Import, dir string) (string, error) {
	var found []string
	for _, name := range []string{"inventory", "hosts"} {
		for _, extension := range []string{"", ".ini", ".yaml", ".yml"} {
			if info, err := os.Stat(filepath.Join(dir, name+extension)); err == nil && !info.IsDir() {
				found = append(found, name+extension)
			}
		}
	}
	if len(found) == 0 {
		return "", im.Fail(dir, document.Position{}, "this folder has no file called inventory or hosts: name the file")
	}
	if len(found) > 1 {
		return "", im.Fail(dir, document.Position{}, "this folder has %s: name one of them", strings.Join(found, " and "))
	}
	return filepath.Join(dir, found[0]), nil
}

// chooseVersion is for an input with no version that Strake installs.
func chooseVersion(im *importer.Import) {
	im.Cluster.Kubernetes.Version = importer.KubernetesVersion()
	im.Comment(importer.At{"kubernetes", "version"}, "The input has no version that Strake installs, so this one was chosen.")
}

func explainNetwork(im *importer.Import) {
	im.Comment(importer.At{"kubernetes"}, "The input names no pod network. This is Strake's default; for Kubespray's, add cni: calico.")
}

// The pools that nodes go into. On UpCloud, a master that becomes a worker is in spare, where it keeps its firewall.
const control, workers, spare = "control", "workers", "spare"

const oddOnly = "Strake keeps an odd number of control planes, for etcd, so this one becomes a worker"
