package config

import (
	"reflect"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
)

// mergeValuesFiles puts each chart's values files beneath its values. It comes before decoding, so that a secret which
// is overridden is never needed.
func (l *loader) mergeValuesFiles() {
	for _, helm := range l.root.find("addons.*.helm") {
		files, own := helm.at("valuesFiles"), helm.at("values")
		// Decoding reports what has the wrong shape.
		if !files.ok() || files.value.Kind != document.List || own.ok() && (own.value.Kind != document.Map || isSecret(own.value)) {
			continue
		}
		merged := document.NewMap(files.key)
		for _, file := range files.each() {
			if !file.ok() || file.value.Kind >= document.List || !file.must(localFileRule) {
				continue
			}
			if root := l.readMap(file, exposedInValues, true); root != nil {
				// Helm takes one, but a failed export leaves one too.
				if len(root.Entries) == 0 {
					l.warn("the values file " + l.report.shownPath(file.text()) + " holds no value")
				}
				readAsHelm(root)
				merged = overlay(root, merged, reflect.TypeFor[v1.Object](), false)
			}
		}
		if own.ok() {
			merged = overlay(own.value, merged, reflect.TypeFor[v1.Object](), false)
		}
		helm.value.Set(&document.Entry{Position: own.key, Key: "values", Value: merged})
	}
}

// readAsHelm makes booleans of the words that are such in YAML 1.1. Left as text, `enabled: no` would turn a thing on.
func readAsHelm(v *document.Value) {
	for _, item := range v.Items {
		readAsHelm(item)
	}
	for _, entry := range v.Entries {
		if !isSecret(v) {
			readAsHelm(entry.Value)
		}
	}
	if !v.Plain || len(v.Text) > len("yes") {
		return
	}
	if slices.Contains(strings.Fields("y Y yes Yes YES on On ON"), v.Text) {
		v.Kind, v.Text = document.Bool, "true"
	} else if slices.Contains(strings.Fields("n N no No NO off Off OFF"), v.Text) {
		v.Kind, v.Text = document.Bool, "false"
	}
}
