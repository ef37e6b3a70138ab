package identity

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
)

// TestTwoUsersWithOneName plays random sequences of slips. Each subtest's name is its seed.
func TestTwoUsersWithOneName(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(sequences) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { newSequence(t, seed, outcomes).play() })
	}
	t.Logf("%v", outcomes)
	// One seed may be run by itself.
	for _, outcome := range []string{"changed", "stopped beside the other's cluster", "killed", "kept a volume"} {
		if outcomes["sequences"] == sequences && outcomes[outcome] < sequences/8 {
			t.Errorf("too few runs %s for the sequences to show anything: %v", outcome, outcomes)
		}
	}
}

// player is a user, with what the judge knows of them.
type player struct {
	*user

	copies []stateCopy
	// tampered is set once their state is not the one that their last run left.
	tampered bool
}

// held is an object, and the run that it first appeared in.
type held struct {
	sandbox.Resource

	by          *player
	cloud, name string
}

type sequence struct {
	*account

	random   *rand.Rand
	players  [2]*player
	objects  map[string]held
	story    []string
	outcomes map[string]int
}

func newSequence(t *testing.T, seed uint64, outcomes map[string]int) *sequence {
	s := &sequence{account: newAccount(t), random: rand.New(rand.NewPCG(seed, 0)), objects: map[string]held{}, outcomes: outcomes}
	for i, folder := range []string{"a", "b"} {
		s.players[i] = &player{user: s.user(folder, demo(clouds[seed%uint64(len(clouds))]))}
	}
	outcomes["sequences"]++
	return s
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func other(now, a, b string) string { return map[bool]string{true: b, false: a}[now == a] }

func (s *sequence) play() {
	for range 10 {
		p := pick(s.random, s.players[:]...)
		s.slip(p)
		command := pick(s.random, apply, apply, destroy)
		switch s.random.IntN(8) {
		case 0:
			s.judge(p, "denied "+command, func() sandboxtest.Result { return p.denied(command) })
		case 1, 2:
			n := 1 + s.random.IntN(pick(s.random, 3, 20))
			s.judge(p, fmt.Sprintf("killed at call %d: %s", n, command), func() sandboxtest.Result { return p.KillAt(n, p.args(command)) })
		default:
			s.judge(p, command, func() sandboxtest.Result { return p.try(command) })
		}
		p.copies = append(p.copies, p.saveState())
	}
}

// slip does one of the things that go wrong between runs, or nothing.
func (s *sequence) slip(p *player) {
	switch s.random.IntN(16) {
	case 0:
		p.name = other(p.name, "demo", "prod")
	case 1:
		p.pool = other(p.pool, "dbs", "pgs")
	case 2:
		from := p.pool
		p.pool = other(from, "dbs", "pgs")
		command := "state mv " + from + " " + p.pool
		s.judge(p, command, func() sandboxtest.Result { return p.try(command) })
	case 3:
		p.disk = other(p.disk, "data", "pgdata")
	case 4:
		p.count = 3 - p.count
	case 5:
		p.cloud = pick(s.random, clouds...)
	case 6, 7:
		i := s.random.IntN(len(p.copies) + 1)
		p.restoreState(append([]stateCopy{nil}, p.copies...)[i])
		p.tampered = true
		s.story = append(s.story, fmt.Sprintf("%s goes back to the state after its run %d", p.folder, i))
	}
}

// finishTasks has DECORT end what a killed run began, which it would otherwise do during the next run. Its simulator
// moves on with each call.
func (s *sequence) finishTasks() {
	for range 10 {
		_, err := s.send(s.t.Context(), request{Method: "POST", Path: "/restmachine/cloudapi/k8s/list"}, s.decort.Token(time.Hour))
		testenv.Must(s.t, err)
	}
}

// judge does a run, and holds what it did to the cloud against what it may do.
func (s *sequence) judge(p *player, what string, run func() sandboxtest.Result) {
	s.t.Helper()
	has := func(owner func(*player) bool) bool {
		for _, o := range s.objects {
			if owner(o.by) && o.cloud == p.cloud && o.name == p.name {
				return true
			}
		}
		return false
	}
	trespasses := has(func(by *player) bool { return by != p }) && !has(func(by *player) bool { return by == p })
	result := run()
	if result.Status == -1 && p.cloud == "decort" {
		s.finishTasks()
	}
	s.story = append(s.story, fmt.Sprintf("%s with %s %s %s×%d %s: %s → %d", p.folder, p.cloud, p.name, p.pool, p.count, p.disk, what, result.Status))
	fail := func(format string, args ...any) {
		s.t.Helper()
		s.t.Fatalf("%s\n%s\n%s%s", fmt.Sprintf(format, args...), strings.Join(s.story, "\n"), result.Stdout, result.Stderr)
	}

	now := map[string]held{}
	for _, r := range s.Resources() {
		o, known := s.objects[r.Kind+" "+r.ID]
		if !known {
			o = held{by: p, cloud: p.cloud, name: p.name}
		}
		o.Resource = r
		now[r.Kind+" "+r.ID] = o
	}
	for key, was := range s.objects {
		is, exists := now[key]
		switch {
		case isKept(was.Resource) && (!exists || !isKept(is.Resource)):
			fail("the kept volume %s is lost", key)
		case was.by != p && (!exists || is.Name != was.Name || !maps.Equal(is.Tags, was.Tags)):
			fail("%s of %s was %v, and is %v", key, was.by.folder, was.Tags, is.Tags)
		case what == destroy && result.Status == 0 && !p.tampered && exists && was.by == p && was.name == p.name && !isKept(is.Resource):
			fail("destroy has forgotten %s", key)
		}
	}
	mutations := result.Calls.Mutating()
	if trespasses && len(mutations) > 0 {
		fail("beside the other's cluster, the run made %v", mutations.Counts())
	}
	s.objects = now
	for outcome, happened := range map[string]bool{
		"changed": result.Status == 0 && len(mutations) > 0, "killed": result.Status == -1,
		"stopped beside the other's cluster": trespasses && result.Status == 1, "kept a volume": strings.Contains(result.Stdout, "Kept: "),
	} {
		if happened {
			s.outcomes[outcome]++
		}
	}
}
