package main

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	rackState = ".strake/rack/state.json"
	ownerMark = "/var/lib/strake/owner"
)

// colleague returns another folder with the same file.
func colleague(p project) project {
	other := newProject(p.t)
	other.write("cluster.yaml", p.read("cluster.yaml"))
	return other
}

func TestLeftoverStateTouchesNoOtherClustersHosts(t *testing.T) {
	a, machines, describe := rack(t)
	describe(greeting)
	a.strake(0, "apply --yes --until infrastructure")
	b := colleague(a)
	b.strake(0, "apply --yes")
	mark := machines[0].Read(ownerMark)
	for _, command := range []string{"plan", "apply --yes", "destroy --yes"} {
		a.strake(1, command, "another rack", "the host one")
	}
	a.strake(0, "status", "NotReady")
	if machines[0].Read(ownerMark) != mark || !machines[0].Exists("/etc/greeting") {
		t.Fatal("the other cluster's host was changed")
	}
	a.strake(0, "state recover --yes")
	a.strake(0, "plan --detailed-exitcode")
	b.strake(0, "plan --detailed-exitcode")
}

func TestAHostsProtectionOutlivesOlderState(t *testing.T) {
	p, machines, describe := rack(t)
	describe(greeting)
	p.strake(0, "apply --yes")
	older := p.read(rackState)
	describe(greeting + ", protect: true")
	p.strake(0, "apply --yes", "protection/one")
	p.write(rackState, older)
	describe(greeting)
	p.strake(1, "destroy --yes", "one is protected")
	kept, _, _ := strings.Cut(p.read("cluster.yaml"), "      two:")
	p.write("cluster.yaml", kept)
	p.strake(1, "apply --yes", "two is protected, and has left the file")
	describe(greeting + ", protect: false")
	if p.strake(0, "destroy --yes"); machines[1].Exists(ownerMark) {
		t.Fatal("the host was not cleaned")
	}
}

// dropID rewrites the state as it was before clusters had ids.
func dropID(p project) {
	var snapshot state.Snapshot
	testenv.Must(p.t, json.Unmarshal([]byte(p.read(rackState)), &snapshot))
	snapshot.Tables["cluster"]["rack"] = json.RawMessage(`{}`)
	data, err := json.Marshal(snapshot)
	testenv.Must(p.t, err)
	p.write(rackState, string(data))
}

func TestHostsFromBeforeIDsGetOneOnEvidence(t *testing.T) {
	a, machines, describe := rack(t)
	describe(greeting)
	a.write("cluster.yaml", strings.NewReplacer("one: {", "one: {privateAddress: 192.0.2.11, ", "two: {", "two: {privateAddress: 192.0.2.12, ").
		Replace(a.read("cluster.yaml")))
	b := colleague(a)
	b.strake(0, "apply --yes --until infrastructure")
	a.strake(0, "apply --yes")
	dropID(a)
	dropID(b)
	id := regexp.MustCompile(`,"id":"\w+"`)
	for _, m := range machines {
		m.Write(ownerMark, id.ReplaceAllString(m.Read(ownerMark), ""))
	}
	b.strake(1, "destroy --yes", "state recover")

	// An apply that contacts no host must leave the ownership evidence for a later one.
	a.strake(0, "apply --yes --until infrastructure")
	a.strake(0, "apply --yes", "identity/rack", "Plan for rack: 1 to update.")
	a.strake(0, "plan --detailed-exitcode")
	if !id.MatchString(machines[1].Read(ownerMark)) {
		t.Fatalf("the mark is %s", machines[1].Read(ownerMark))
	}

	machines[0].Write(ownerMark, id.ReplaceAllString(machines[0].Read(ownerMark), ""))
	testenv.Must(t, os.RemoveAll(a.path(".strake")))
	a.strake(0, "state recover --yes")
	a.strake(0, "apply --yes", "identity/rack")
	a.strake(0, "destroy --yes", "2 to delete")
}
