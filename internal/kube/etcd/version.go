package etcd

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/strake-k8s/strake/internal/release"
)

// ErrDowngrade means that data would be given to an older etcd than wrote it.
var ErrDowngrade = errors.New("etcd cannot be downgraded")

// floor returns the lowest release from which a member may be upgraded to a tag's minor version, or nil. Upgrading from
// an older one can bring removed members back in 3.6, which stops the cluster.
func floor(tag string) *version.Version {
	for _, row := range release.All() {
		if row.EtcdFloor != "" && SameMinor(row.Etcd, tag) {
			return version.MustParseGeneric(row.EtcdFloor)
		}
	}
	return nil
}

// Versions are what a member says of itself.
type Versions struct {
	Server string
	// Storage is the format of its data, which follows the version that all members have agreed on. 3.5 does not tell it.
	Storage string
}

// ReadyFor returns an error while a member's data is in too old a format for the image tag.
func (v Versions) ReadyFor(tag string) error {
	have, errStorage := version.ParseGeneric(v.Storage)
	want, errTag := version.ParseGeneric(tag)
	if errStorage == nil && errTag == nil && have.Minor()+1 < want.Minor() {
		return fmt.Errorf("its data is still in the format of etcd %d.%d", have.Major(), have.Minor())
	}
	return nil
}

// LacksFlag reports whether the etcd of an image tag is known to have dropped a flag.
func LacksFlag(tag, flag string) bool {
	have, err := version.ParseGeneric(tag)
	return err == nil && have.AtLeast(version.MajorMinor(3, 7)) && strings.HasPrefix(flag, "experimental-")
}

// Older reports whether the image tag a names an older version than b. What follows the version, as in 3.6.5-0, is the
// image's own revision.
func Older(a, b string) bool {
	first, errA := version.ParseGeneric(a)
	second, errB := version.ParseGeneric(b)
	return errA == nil && errB == nil && first.LessThan(second)
}

// SameMinor reports whether two image tags name the same minor version.
func SameMinor(a, b string) bool {
	first, errA := version.ParseGeneric(a)
	second, errB := version.ParseGeneric(b)
	return a == b || errA == nil && errB == nil && first.Major() == second.Major() && first.Minor() == second.Minor()
}

// CheckStep says why data that the image tag from wrote cannot be given to the image tag to.
func CheckStep(from, to string) error {
	if from == to {
		return nil
	}
	have, errFrom := version.ParseGeneric(from)
	want, errTo := version.ParseGeneric(to)
	if errFrom != nil || errTo != nil {
		return errors.New("a change of etcd can be checked only between tags that begin with a version, such as 3.6.5-0")
	}
	switch floor := floor(to); {
	case want.LessThan(have):
		return ErrDowngrade
	case SameMinor(from, to):
		return nil
	case want.Major() != have.Major() || want.Minor() > have.Minor()+1:
		return fmt.Errorf("etcd cannot skip a minor version: it has to run a %d.%d release first", have.Major(), have.Minor()+1)
	case floor != nil && have.LessThan(floor):
		return &FloorError{Floor: floor.String()}
	}
	return nil
}

// FloorError means that etcd needs a later patch release before its next minor version.
type FloorError struct{ Floor string }

func (e *FloorError) Error() string {
	return "etcd has to run " + e.Floor + " or a later patch release before its next minor version"
}
