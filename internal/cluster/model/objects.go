package model

import (
	"errors"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
	"github.com/strake-k8s/strake/internal/kube/drift"
)

// The plain values of package drift.
type (
	// ObjectRef names an object in the cluster.
	ObjectRef = object.Ref
	// SystemPart is kube-proxy or CoreDNS.
	SystemPart = drift.Part
)

// The names of the RBAC objects that a plan has more to say of.
const (
	AdminBinding   = kube.AdminBinding
	KubeletBinding = kube.KubeletBinding
	PodNetworkRole = string(kube.PodNetworkAgent)
)

// ErrNoRights is the APIErr of a cluster that refuses its administrator.
var ErrNoRights = errors.New("admin.conf has no rights")

// Objects is the outcome of comparing what Strake and kubeadm put into the cluster.
type Objects struct {
	// Wanted lacks kubeadm's objects while no control plane runs the file's version, or with Err if kubeadm failed.
	Wanted  drift.Wanted
	Err     error
	Drifted []DriftedObject
}

// DriftedObject is a drift.Finding whose Fields hold no secret.
type DriftedObject struct {
	Ref                           ObjectRef
	Part                          SystemPart
	Missing, Unfinished, Restarts bool
	Fields                        []engine.Field
}

// ObjectAddress is that of an object's repair.
func ObjectAddress(kind, name string) engine.Address {
	return engine.At("object", strings.ToLower(kind), name)
}

// RepairObjects is any of the ops on what Strake and kubeadm put into the cluster.
type RepairObjects interface {
	Op
	isOnObjects()
}

type onObjects struct{ op }

func (onObjects) isOnObjects() {}

// Those ops.
type (
	// RepairObject puts back one of API.Objects.Wanted, and waits for no pod.
	RepairObject struct {
		onObjects
		Ref ObjectRef
	}
	// AwaitParts waits until kube-proxy or CoreDNS has rolled out.
	AwaitParts struct {
		onObjects
		Parts []SystemPart
	}
	// RestoreRights puts back AdminBinding, with a certificate that needs no binding.
	RestoreRights struct{ onObjects }
)
