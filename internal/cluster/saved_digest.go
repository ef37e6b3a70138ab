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

	"golang.org/x/crypto/argon2"

	"github.com/strake-k8s/strake/internal/config"
)

// digestPrefix names the way in which digestOf works.
const digestPrefix = "portable-tree-sha256:"

// digestOf returns a hash of all that a file says, wherever it lies. Nodes share what they inherit, and each shared value
// is hashed once. The hashes of the parts never leave memory.
//
// Whoever has the file could try passwords against a plain hash of it. So with secrets from elsewhere, it is hashed as a
// password is, with a salt.
func digestOf(file *config.Cluster, salt string) (string, error) {
	anywhere := *file
	anywhere.Path = ""
	h := treeHasher{sums: map[location]hashSum{}, portable: file.Portable}
	sum := h.sum(reflect.ValueOf(&anywhere))
	if file.HasSecrets() {
		// RFC 9106 recommends these for a computer with little memory.
		const passes, kibibytes, lanes = 3, 64 << 10, 4
		sum = hashSum(argon2.IDKey(sum[:], []byte(salt), passes, kibibytes, lanes, sha256.Size))
	}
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
	sums     map[location]hashSum
	portable func(string) string
	err      error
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
		_, _ = io.WriteString(w, h.portable(v.String()))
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
