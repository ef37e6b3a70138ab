package toeks

import (
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/importer"
)

// Object returns free-form settings, which may be a text of JSON or YAML, without the parts that seem to hold a secret.
func Object(f *importer.Field) v1.Object {
	if !f.IsMap() {
		if strings.TrimSpace(f.Text()) == "" {
			return nil
		}
		doc := document.Parse([]byte(f.Text()))
		if len(doc.Mistakes) > 0 || doc.Root.Kind != document.Map {
			f.Skip("it is not a map in JSON or YAML")
			return nil
		}
		f.Expand()
	}
	return f.ScreenParts().Object()
}

// NodeConfig returns the spec of a text that is nodeadm's NodeConfig, and whether it is one.
func NodeConfig(f *importer.Field) (v1.Object, bool) {
	root := document.Parse([]byte(f.Text())).Root
	if root == nil || root.Entry("kind") == nil || root.Entry("kind").Value.Text != "NodeConfig" {
		return nil, false
	}
	if Object(f) == nil {
		return nil, false
	}
	f.Get("spec", "cluster").Skip("it names the old cluster, and Strake fills in the new one")
	return f.Get("spec").Object(), true
}
