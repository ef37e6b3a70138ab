package cli_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	planMachines  = "plan --until infrastructure"
	askToApply    = "apply --until infrastructure"
	applyMachines = askToApply + " --yes"
	privateKey    = "OPENSSH PRIVATE KEY"
	s3Settings    = "s3: {bucket: states, region: us-east-1}"
)

// newKeys returns age public keys, whose secret keys it puts into the environment.
func newKeys(t *testing.T, count int) (recipients []string) {
	t.Helper()
	var secrets string
	for range count {
		key, err := age.GenerateX25519Identity()
		testenv.Must(t, err)
		recipients, secrets = append(recipients, key.Recipient().String()), secrets+key.String()+"\n"
	}
	t.Setenv("STRAKE_AGE_KEY", secrets)
	return recipients
}

func folderFor(recipients ...string) string {
	return "state: {recipients: [" + strings.Join(recipients, ", ") + "]}\n"
}

func bucketFor(recipients ...string) string {
	return strings.Replace(folderFor(recipients...), "{", "{"+s3Settings+", ", 1)
}

// stored is a project whose state the test reads and writes directly, without Strake's code.
type stored struct {
	project

	client *s3.Client
}

func newStored(t *testing.T) (*cloud, stored) {
	t.Helper()
	startBucket(t)
	settings, err := awsconfig.LoadDefaultConfig(t.Context(), awsconfig.WithRegion("us-east-1"))
	testenv.Must(t, err)
	c, p := newCloud(t)
	return c, stored{p, s3.NewFromConfig(settings, func(o *s3.Options) {
		o.UsePathStyle, o.DisableLogOutputChecksumValidationSkipped = true, true
	})}
}

// bytes returns the files in the folder by name, and the objects in the bucket by key.
func (s stored) bytes() map[string]string {
	s.t.Helper()
	all := map[string]string{}
	paths, _ := filepath.Glob(s.path(".strake/demo/*.json*"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		testenv.Must(s.t, err)
		all[filepath.Base(path)] = string(data)
	}
	list, err := s.client.ListObjectsV2(s.t.Context(), &s3.ListObjectsV2Input{Bucket: new("states")})
	testenv.Must(s.t, err)
	for _, item := range list.Contents {
		out, err := s.client.GetObject(s.t.Context(), &s3.GetObjectInput{Bucket: new("states"), Key: item.Key})
		testenv.Must(s.t, err)
		data, err := io.ReadAll(out.Body)
		testenv.Must(s.t, err)
		testenv.Must(s.t, out.Body.Close())
		all[*item.Key] = string(data)
	}
	return all
}

func (s stored) put(name, body string) {
	s.t.Helper()
	_, err := s.client.PutObject(s.t.Context(), &s3.PutObjectInput{Bucket: new("states"), Key: new("strake/demo/" + name), Body: strings.NewReader(body)})
	testenv.Must(s.t, err)
}

// untouched runs a command and checks that no byte of the state changes.
func (s stored) untouched(status int, command string, parts ...string) {
	s.t.Helper()
	before := s.bytes()
	if s.run(status, command, parts...); !maps.Equal(before, s.bytes()) {
		s.t.Fatalf("%s changed the state from\n%v\nto\n%v", command, before, s.bytes())
	}
}

func (s stored) wantClearKey(want bool) {
	s.t.Helper()
	if all := fmt.Sprint(s.bytes()); strings.Contains(all, privateKey) != want {
		s.t.Fatalf("this is stored: %s", all)
	}
}

// leaveClearInBucket makes a cluster with its state as the first release stored it in a bucket.
func (s stored) leaveClearInBucket() (snapshot string) {
	s.t.Helper()
	s.file(machines(1))
	s.run(0, applyMachines)
	snapshot = s.bytes()["state.json"]
	s.put("state.json", `{"formatVersion":1,"journal":"j","snapshot":`+snapshot+`}`)
	testenv.Must(s.t, os.RemoveAll(s.path(".strake")))
	s.file(bucketFor() + machines(1))
	return snapshot
}

func TestABucketsStateDoesNotTakeThePlaceOfAnotherClusters(t *testing.T) {
	_, s := newStored(t)
	shared := bucketFor(newKeys(t, 1)...)
	s.file(machines(1))
	s.run(0, applyMachines)
	own := s.bytes()["state.json"]
	_, colleague := newCloud(t)
	colleague.file(shared + machines(1))
	colleague.run(0, applyMachines)
	s.file(shared + machines(1))
	for _, command := range []string{"plan", applyMachines, "destroy --yes", "state recover --yes"} {
		s.untouched(1, command, "both hold a state of demo")
	}

	colleague.run(0, "destroy --yes")
	s.run(0, applyMachines, "state/demo")
	s.write(".strake/demo/state.json", own)
	s.untouched(0, "plan --until infrastructure", "is used, and the copy in")
}

func TestAChangeOfRecipientsIsPlannedAndWaitsForConsent(t *testing.T) {
	for name, place := range map[string]func(...string) string{"folder": folderFor, "bucket": bucketFor} {
		t.Run(name, func(t *testing.T) {
			_, s := newStored(t)
			keys := newKeys(t, 2)
			s.file(place(keys[0]) + machines(1))
			if text := s.run(0, applyMachines); strings.Contains(text, "state/demo") {
				t.Errorf("new state is a change:\n%s", text)
			}
			change := func(recipients []string, parts ...string) {
				t.Helper()
				s.file(place(recipients...) + machines(1))
				s.untouched(2, planMachines+" --detailed-exitcode", append(parts, "~ state/demo")...)
				s.untouched(0, planMachines+" -o json", `"address": "state/demo"`)
				s.untouched(1, askToApply, "~ state/demo", "nothing was changed")
				s.untouched(1, "destroy", "nothing was changed")
				s.run(0, applyMachines, "update state/demo")
				s.untouched(0, planMachines+" --detailed-exitcode", "No changes")
			}
			change(keys, "(none) → "+keys[1])
			s.file(place(keys[1], keys[0]) + machines(1))
			s.untouched(0, askToApply, "No changes")
			change(keys[1:], keys[0]+" → (none)", "may still have a copy")
			s.wantClearKey(false)
			if name == "folder" {
				change(nil, "decrypted", "in the clear")
				s.wantClearKey(true)
				change(keys[:1], "encrypted")
				s.wantClearKey(false)
			}
		})
	}
}

func TestASavedPlanChangesRecipientsOnlyAsItShowed(t *testing.T) {
	_, s := newStored(t)
	keys := newKeys(t, 2)
	s.file(machines(1))
	s.run(0, applyMachines)
	s.file(folderFor(keys[0]) + machines(1))
	s.untouched(0, planMachines+" --out "+s.path("first.json"))
	s.file(folderFor(keys[1]) + machines(1))
	s.untouched(0, planMachines+" --out "+s.path("second.json"))
	s.run(0, "apply --yes "+s.path("second.json"), "state/demo")
	s.wantClearKey(false)
	s.file(folderFor(keys[0]) + machines(1))
	s.untouched(1, "apply --yes "+s.path("first.json"), "stale", "state/demo")
}

func TestARunWithoutConsentLeavesTheJournalAndItsIntents(t *testing.T) {
	_, s := newStored(t)
	s.file(machines(1))
	s.run(0, applyMachines)
	if !strings.Contains(s.bytes()["state.json"], `"intent"`) {
		t.Fatal("there is no intent for a listing to drop")
	}
	s.write(".strake/demo/journal.jsonl", `{"table":"left","key":"by","value":"a kill"}`+"\n")
	s.file(machines(2))
	s.untouched(1, askToApply, "nothing was changed")
	s.untouched(1, applyMachines+" --replace nobody", "nobody")
	s.untouched(1, "destroy", "nothing was changed")
	s.untouched(1, "state mv x y", "rename the pool")
	s.untouched(1, "certs renew --yes")
	s.untouched(1, "restore --yes "+s.path("cluster.yaml"), "not a Strake backup")
	if s.run(0, applyMachines); s.bytes()["journal.jsonl"] != "" || !strings.Contains(s.bytes()["state.json"], "a kill") {
		t.Errorf("an apply left %v", s.bytes())
	}
}

func TestOtherCommandsKeepTheRecipientsOfTheState(t *testing.T) {
	for name, place := range map[string]func(...string) string{"folder": folderFor, "bucket": bucketFor} {
		t.Run(name, func(t *testing.T) {
			_, s := newStored(t)
			keys := newKeys(t, 1)
			s.file(place(keys...) + machines(1))
			s.run(0, applyMachines)
			renamed := strings.Replace(machines(1), "a:", "b:", 1)
			s.file(place() + renamed)
			s.run(0, "state mv a b")
			s.wantClearKey(false)
			s.file(place(keys...) + renamed)
			if text := s.run(0, planMachines); strings.Contains(text, "state/demo") || strings.Contains(text, "demo-b-1") {
				t.Errorf("after the move the plan is\n%s", text)
			}
		})
	}
}

func TestAnEditedEnvelopeAddsNoRecipient(t *testing.T) {
	_, s := newStored(t)
	added := newKeys(t, 1)[0]
	ours := newKeys(t, 1)[0]
	s.file(folderFor(ours) + machines(1))
	s.run(0, applyMachines)
	s.write(".strake/demo/state.json", strings.Replace(s.bytes()["state.json"], ours, ours+`","`+added, 1))
	s.file(folderFor(ours) + strings.Replace(machines(1), "a:", "b:", 1))
	if s.run(0, "state mv a b"); strings.Contains(s.bytes()["state.json"], added) {
		t.Errorf("the state became %s", s.bytes()["state.json"])
	}
}

func TestAMoveToABucketIsPlannedAndNeedsRecipients(t *testing.T) {
	c, s := newStored(t)
	s.file(machines(1))
	s.run(0, applyMachines)
	s.file(bucketFor() + machines(1))
	s.untouched(1, applyMachines, "recipients: [age1")
	s.file(bucketFor(newKeys(t, 1)...) + machines(1))
	s.untouched(2, planMachines+" --detailed-exitcode", "state/demo", "moves to the bucket", "→ s3://states/strake/demo/")
	s.untouched(1, askToApply, "nothing was changed")
	s.untouched(1, "destroy", "nothing was changed")
	s.run(0, applyMachines)
	if s.wantClearKey(false); len(s.bytes()) != 1 || s.bytes()["strake/demo/state.json"] == "" {
		t.Fatalf("this is stored: %v", s.bytes())
	}
	if s.run(0, "destroy --yes"); len(c.machines)+len(s.bytes()) > 0 {
		t.Errorf("%v and %v are left", c.machines, s.bytes())
	}
}

func TestOnlyStateWithSecretsNeedsRecipientsInABucket(t *testing.T) {
	c, s := newStored(t)
	s.file(bucketFor() + machines(1))
	for _, command := range []string{planMachines, applyMachines, "restore --yes demo.backup", "state recover --yes", "doctor"} {
		s.untouched(1, command, "in the clear", "recipients: [age1")
	}
	if len(c.machines) > 0 || c.network != "" {
		t.Errorf("%v were made", c.machines)
	}
	s.definition.ExistingHosts = true
	s.run(0, planMachines, "to create")

	s.project = newProject(t, (&platform{}).definition())
	s.file(bucketFor())
	if s.run(0, "apply --yes"); !json.Valid([]byte(s.bytes()["strake/demo/state.json"])) {
		t.Errorf("this is stored: %v", s.bytes())
	}
}

func TestAClusterWithClearStateInABucketCanBeReadAndDestroyed(t *testing.T) {
	c, s := newStored(t)
	s.leaveClearInBucket()
	s.untouched(0, "state show", "demo-a-1")
	s.untouched(1, applyMachines, "recipients: [age1")
	if s.run(0, "destroy --yes", "SSH keys in the clear"); len(c.machines)+len(s.bytes()) > 0 {
		t.Errorf("%v and %v are left", c.machines, s.bytes())
	}
}

func TestAddingRecipientsEncryptsAllThatIsInTheBucket(t *testing.T) {
	_, s := newStored(t)
	s.put("damaged/EARLIER/state.json", s.leaveClearInBucket())
	s.file(bucketFor(newKeys(t, 1)...) + machines(1))
	s.untouched(1, askToApply, "state/demo", "may have a copy", "versioning")
	s.run(0, applyMachines)
	if s.wantClearKey(false); s.bytes()["strake/demo/damaged/EARLIER/state.json.age"] == "" {
		t.Errorf("this is stored: %v", s.bytes())
	}
}

func TestDeletingTheStateOfAClusterThatIsGoneTakesConsent(t *testing.T) {
	c, s := newStored(t)
	s.definition.ListingLag = 0
	s.file(machines(1))
	s.run(0, "destroy", "Nothing of demo exists")
	s.run(0, applyMachines)
	clear(c.machines)
	c.network = ""
	s.untouched(1, "destroy", "Nothing of demo exists", "nothing was changed")
	if s.run(0, "destroy --yes"); len(s.bytes()) > 0 {
		t.Errorf("%v is left", s.bytes())
	}
}

func TestARenamedClusterIsWarnedOf(t *testing.T) {
	for name, place := range map[string]func(...string) string{"folder": folderFor, "bucket": bucketFor} {
		t.Run(name, func(t *testing.T) {
			_, s := newStored(t)
			settings := place(newKeys(t, 1)...)
			named := func(name string) string {
				return "apiVersion: strake/v1\nkind: Cluster\nprovider: {local: {}}\nname: " + name + "\n" + settings + machines(1)
			}
			s.write("cluster.yaml", named("demo"))
			s.run(0, applyMachines)
			// The fake has one cluster for all names, so the new name gets a cloud of its own.
			_, empty := newCloud(t)
			renamed := s.project
			renamed.definition = empty.definition
			quiet := func() {
				t.Helper()
				if text := renamed.run(0, planMachines); strings.Contains(text, "renamed") {
					t.Errorf("the plan warns:\n%s", text)
				}
			}
			s.write("cluster.yaml", named("prod"))
			for command, status := range map[string]int{planMachines: 0, planMachines + " -o json": 0, askToApply: 1, "destroy --yes": 0} {
				renamed.run(status, command, "the cluster demo", "It is still running", "billed", "cannot be renamed", "name: demo")
			}
			s.write("other.yml", named("demo"))
			quiet()
			testenv.Must(t, os.Remove(s.path("other.yml")))

			key := os.Getenv("STRAKE_AGE_KEY")
			t.Setenv("STRAKE_AGE_KEY", "")
			renamed.run(0, planMachines, "Unless it was destroyed")
			t.Setenv("STRAKE_AGE_KEY", key)

			s.write("cluster.yaml", named("demo"))
			s.run(0, "destroy --yes")
			s.write("cluster.yaml", named("prod"))
			quiet()
		})
	}
}
