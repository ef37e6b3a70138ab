package config

import (
	"reflect"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// inherit returns near's settings, with far's where near has none. Where there are two ways to say one thing, the nearer
// level that uses either decides.
func inherit(near, far v1.Settings) v1.Settings {
	if near.Machine.Type != "" {
		far.Machine.CPU, far.Machine.Memory = "", ""
	} else if near.Machine.CPU != "" || near.Machine.Memory != "" {
		far.Machine.Type = ""
	}
	if near.EC2.Zone != "" || near.EC2.Subnet != "" {
		far.EC2.Zone, far.EC2.Subnet = "", ""
	}
	if near.EC2.KeyPair != "" || near.EC2.KeyPairFile != "" {
		far.EC2.KeyPair, far.EC2.KeyPairFile = "", ""
	}
	if near.EC2.InstanceProfile != "" || near.EC2.Policies != nil {
		far.EC2.InstanceProfile, far.EC2.Policies = "", nil
	}
	return merge(near, far)
}

// merge fills in what near lacks from far: a section field by field, and a map key by key, with each entry taken whole.
// A list is taken whole, so an empty one overrides. Neither argument is changed, but the result shares parts with both.
func merge[T any](near, far T) T {
	mergeValue(reflect.ValueOf(&near).Elem(), reflect.ValueOf(far))
	return near
}

func mergeValue(near, far reflect.Value) {
	switch kind := near.Kind(); {
	case kind == reflect.Struct:
		for i := range near.NumField() {
			mergeValue(near.Field(i), far.Field(i))
		}
	case near.IsZero():
		near.Set(far)
	case kind == reflect.Map && far.Len() > 0:
		merged := reflect.MakeMapWithSize(near.Type(), near.Len()+far.Len())
		for _, level := range []reflect.Value{far, near} {
			for key, value := range level.Seq2() {
				merged.SetMapIndex(key, value)
			}
		}
		near.Set(merged)
	case kind == reflect.Pointer && !far.IsNil() && near.Elem().Kind() == reflect.Struct:
		merged := reflect.New(near.Type().Elem())
		merged.Elem().Set(near.Elem())
		mergeValue(merged.Elem(), far.Elem())
		near.Set(merged)
	}
	// Nodes share a list, so appending to one node's must not write into the others'.
	if near.Kind() == reflect.Slice {
		near.SetCap(near.Len())
	}
}
