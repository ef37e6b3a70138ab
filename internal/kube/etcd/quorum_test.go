package etcd

import (
	"errors"
	"fmt"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestQuorum(t *testing.T) {
	// Each letter is a member: a healthy voter, a dead one, or a learner. The first is the one in question.
	for _, c := range []struct {
		members          string
		stop, remove     bool
		tooFewToSpareOne bool
	}{
		{"h", false, false, true},
		{"hl", false, false, true},
		{"d", true, false, false},
		{"hh", false, true, true},
		{"hd", false, false, false},
		{"dh", true, false, false},
		{"lh", true, true, false},
		{"lhd", true, false, false},
		{"hhh", true, true, false},
		{"hhd", false, false, false},
		{"hhdl", false, false, false},
		{"dhh", true, true, false},
		{"ddh", true, false, false},
		{"hhhd", false, true, false},
		{"dhhd", true, false, false},
		{"hhhhd", true, true, false},
		{"hhhdd", false, false, false},
		{"dhhhd", true, true, false},
	} {
		var members []Member
		healthy := map[uint64]bool{}
		for i, kind := range c.members {
			members = append(members, Member{ID: uint64(i), Name: fmt.Sprint("m", i), Learner: kind == 'l'})
			healthy[uint64(i)] = kind != 'd'
		}
		if err := CanStop(members, healthy, 0); (err == nil) != c.stop || errors.Is(err, ErrNoSpare) != c.tooFewToSpareOne {
			t.Errorf("%s: stop: %v", c.members, err)
		}
		if err := CanRemove(members, healthy, 0); (err == nil) != c.remove {
			t.Errorf("%s: remove: %v", c.members, err)
		}
		testenv.Must(t, errors.Join(CanStop(members, healthy, 99), CanRemove(members, healthy, 99)))
	}
}
