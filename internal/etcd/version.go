package etcd

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

// ErrDowngrade means that data would be given to an older etcd than wrote it.
var ErrDowngrade = errors.New("etcd cannot be downgraded")

// floors has, for a minor version, the release that every member needs before the next one, as etcd's maintainers name
// it. From below 3.5.26, removed members can come back in 3.6 and stop the cluster.
var floors = map[uint]*version.Version{5: version.MustParse("3.5.26"), 6: version.MustParse("3.6.11")}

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
	switch floor := floors[have.Minor()]; {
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
