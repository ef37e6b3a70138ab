package cluster

import (
	"crypto/sha256"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
)

// digestPrefix names the way in which digestOf works.
const digestPrefix = "tree-sha256:"

// digestOf returns a hash of all that a file says. Nodes share what they inherit, and each shared value is hashed once.
// The hashes of the parts never leave memory, so a secret can only be guessed together with all the rest of the file.
func digestOf(file *config.Cluster) (string, error) {
	h := treeHasher{sums: map[location]hashSum{}}
	sum := h.sum(reflect.ValueOf(file))
	return fmt.Sprintf("%s%x", digestPrefix, sum), h.err
}

type hashSum = [sha256.Size]byte

// location tells a string, list or map from others by where it is in memory, which takes no look at its content.
type location struct {
	of      reflect.Type
	address uintptr
	length  int
}

type treeHasher struct {
	sums map[location]hashSum
	err  error
}

// sum returns the hash of a value, and remembers those of strings, lists and maps.
func (h *treeHasher) sum(v reflect.Value) hashSum {
	var at location
	if kind := v.Kind(); kind == reflect.String || kind == reflect.Slice || kind == reflect.Map {
		at = location{v.Type(), v.Pointer(), v.Len()}
		if sum, ok := h.sums[at]; ok {
			return sum
		}
	}
	hash := sha256.New()
	h.write(hash, v)
	sum := hashSum(hash.Sum(nil))
	if at.of != nil {
		h.sums[at] = sum
	}
	return sum
}

// write gives a value's kind and then its content, with each part of it as a hash.
func (h *treeHasher) write(w io.Writer, v reflect.Value) {
	part := func(name string, v reflect.Value) {
		sum := h.sum(v)
		fmt.Fprintf(w, "%q%s", name, sum[:])
	}
	fmt.Fprintf(w, "%s:", v.Kind())
	switch kind := v.Kind(); {
	case kind == reflect.Invalid:
	case kind == reflect.String:
		_, _ = io.WriteString(w, v.String())
	case kind == reflect.Pointer, kind == reflect.Interface:
		part("", v.Elem())
	case kind == reflect.Slice:
		for i := range v.Len() {
			part("", v.Index(i))
		}
	case kind == reflect.Map && v.Type().Key().Kind() == reflect.String:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			part(key.String(), v.MapIndex(key))
		}
	case kind == reflect.Struct && !v.Type().Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		for i := range v.NumField() {
			if value := v.Field(i); value.CanInterface() && !value.IsZero() {
				part(v.Type().Field(i).Name, value)
			}
		}
	default:
		h.err = errors.Join(h.err, json.NewEncoder(w).Encode(v.Interface()))
	}
}
