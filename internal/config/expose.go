package config

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/secret"
)

// clusterShapes holds the shape of every struct in a cluster file.
var clusterShapes = sync.OnceValue(func() map[reflect.Type]*shape {
	d := decoder{shapes: map[reflect.Type]*shape{}}
	var visit func(reflect.Type)
	visit = func(t reflect.Type) {
		switch kind := t.Kind(); {
		case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Map:
			visit(t.Elem())
		case kind == reflect.Struct && d.shapes[t] == nil:
			for _, f := range d.shape(t).fields {
				visit(f.Type)
			}
		}
	}
	visit(reflect.TypeFor[v1.Cluster]())
	return d.shapes
})

// isFreeText reports whether a field holds text for another program: a script, a file, flags, annotations or a password.
func isFreeText(key string, f reflect.StructField) bool {
	return f.Tag.Get("strake") == "multiline" || key == "kubeletArgs" || key == "mountOptions" || key == "requiredClaims" || key == "password"
}

// namesFreeText is isFreeText for a key that a wrong indentation or bracket may have put among labels or tags.
func namesFreeText(key string) bool {
	for _, s := range clusterShapes() {
		if f, found := s.fields[key]; found && isFreeText(key, f) {
			return true
		}
	}
	return false
}

// place is what a path leads to in a cluster file.
type place struct {
	// holds is the type there. It is nil below a key that means nothing.
	holds reflect.Type
	// within is the map or struct that has the last key.
	within reflect.Type
	// private says that the values there may be secrets.
	private bool
}

func (p place) below(key string) place {
	next := place{within: p.holds, private: p.private}
	switch kind := p.kind(); {
	case key == document.Continued && !p.private:
		// The line is most likely indented too far.
		return place{holds: p.within, private: p.within == nil}
	case key == "<<":
		return p
	case kind == reflect.Struct:
		s := clusterShapes()[p.holds]
		if _, known := s.fields[key]; !known && !secret.Named(key) {
			key = Meant(key, s.keys)
		}
		f := s.fields[key]
		next.holds, next.private = f.Type, p.private || isFreeText(key, f)
	case kind == reflect.Map && key != document.Item:
		next.holds = p.holds.Elem()
		next.private = p.private || next.kind() == reflect.String && (secret.Named(key) || namesFreeText(key))
	case kind == reflect.Slice && key == document.Item:
		next.holds = p.holds.Elem()
	case kind == reflect.Interface && key != document.Continued:
		next.holds = p.holds
	}
	if next.kind() == reflect.Pointer {
		next.holds = next.holds.Elem()
	}
	next.private = next.private || next.holds == nil || next.holds == reflect.TypeFor[v1.Object]()
	return next
}

func (p place) kind() reflect.Kind {
	if p.holds == nil {
		return reflect.Invalid
	}
	return p.holds.Kind()
}

// exposedInCluster accepts the names that are keys, and the values of the fields that Strake knows and that are not
// meant for secrets. So a new free-form or multiline field is hidden without a change here.
func exposedInCluster(word document.Word) bool {
	path := word.Path()
	if namesSecret(word, path) {
		return true
	}
	if i := slices.Index(path, "karpenter"); i == 2 && len(path) > 4 && (path[3] == "nodeClasses" || path[3] == "nodePools") {
		return exposedInKarpenter(word, path[5:])
	}
	at := place{holds: reflect.TypeFor[v1.Cluster]()}
	for _, key := range path {
		at = at.below(key)
	}
	switch kind := at.kind(); {
	case word.Role == document.RoleKey:
		// Below a script, what looks like a key is a line of it.
		inText := at.private && (kind == reflect.String || slices.Contains(path, document.Continued))
		return !inText && (document.IsName(word.Text) || kind == reflect.Map && !at.private)
	case kind == reflect.String && namesFile(path):
		// A value that is not a plain path is most likely the file's content, pasted by mistake.
		return word.Role == document.RoleValue && document.IsName(strings.TrimPrefix(word.Text, "~"))
	case at.private:
		return false
	case word.Role == document.RoleValue && at.within != nil && at.within.Kind() == reflect.Struct && !holdsPrivate(at.holds):
		// Whether or not the value has the right shape, nothing in this field is meant for secrets.
	case kind == reflect.Struct:
		return isReference(word, path) || document.IsName(word.Text) && Meant(word.Text, clusterShapes()[at.holds].keys) != ""
	case kind == reflect.Map:
		return isReference(word, path) || at.holds.Elem() == reflect.TypeFor[v1.Node]() && document.IsName(word.Text)
	}
	// A line break that is written as an escape marks a script or a manifest in the place of a name.
	return word.Role == document.RoleValue && !strings.Contains(word.Text, `\n`)
}

// namesSecret reports whether a word is $env or $file, or the plain name that follows it.
func namesSecret(word document.Word, path []string) bool {
	if word.Role == document.RoleKey {
		return word.Text == fromEnv || word.Text == fromFile
	}
	return word.Role == document.RoleValue && len(path) > 0 && (path[len(path)-1] == fromEnv || path[len(path)-1] == fromFile) &&
		document.IsName(strings.TrimPrefix(word.Text, "~"))
}

// exposedInValues is exposedInCluster for a file of a chart's values.
func exposedInValues(word document.Word) bool {
	path := word.Path()
	return namesSecret(word, path) || word.Role == document.RoleKey && document.IsName(word.Text) && !slices.Contains(path, document.Continued)
}

// namesFile reports whether a path leads to a field that takes the path of a file, where people also write its content.
func namesFile(path []string) bool {
	last := path[len(path)-1]
	return last == "source" && slices.Contains(path, "files") || last == "caCertificate" || last == "oidcCertificate"
}

// holdsPrivate reports whether a type has free text or a free-form section anywhere in it.
func holdsPrivate(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return holdsPrivate(t.Elem())
	case reflect.Struct:
		for key, f := range clusterShapes()[t].fields {
			if isFreeText(key, f) || holdsPrivate(f.Type) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Interface
}

// isReference reports whether a word in the place of a map is an anchor or an alias. Among services it may as well be
// a script or a file's content that lacks its key.
func isReference(word document.Word, path []string) bool {
	return !slices.Contains(path, "services") && strings.IndexAny(word.Text, "&*") == 0 && document.IsName(word.Text[1:])
}

// karpenterSettings are the fields of an EC2NodeClass or a NodePool that hold only names and numbers.
var karpenterSettings = strings.Fields(`amiFamily amiSelectorTerms subnetSelectorTerms securityGroupSelectorTerms
	capacityReservationSelectorTerms blockDeviceMappings networkInterfaces metadataOptions kubelet role instanceProfile
	instanceStorePolicy detailedMonitoring associatePublicIPAddress tags labels requirements taints startupTaints
	nodeClassRef expireAfter terminationGracePeriod disruption limits weight replicas`)

// exposedInManifest is exposedInCluster for a file of Karpenter's manifests, which may have other objects in it too.
func exposedInManifest(word document.Word) bool {
	path := word.Path()
	if len(path) > 1 && path[0] == "items" {
		path = path[2:]
	}
	if word.Role == document.RoleValue && slices.Contains([]string{"apiVersion", "kind", "metadata.name"}, strings.Join(path, ".")) {
		return true
	}
	if len(path) > 0 && path[0] != "spec" && path[0] != "metadata" && word.Role != document.RoleKey {
		return false
	}
	return exposedInKarpenter(word, path)
}

func exposedInKarpenter(word document.Word, path []string) bool {
	if slices.ContainsFunc(path, func(key string) bool { return key == document.Continued || namesFreeText(key) }) {
		return false
	}
	if word.Role == document.RoleKey {
		return document.IsName(word.Text)
	}
	return word.Role == document.RoleValue && !slices.ContainsFunc(path, secret.Named) &&
		slices.ContainsFunc(path, func(key string) bool { return slices.Contains(karpenterSettings, key) })
}
