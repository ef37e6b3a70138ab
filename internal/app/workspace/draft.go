package workspace

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/state/bucket"
)

// storage is where state is kept, and for whom it is encrypted.
type storage struct {
	inBucket   bool
	recipients []string
}

func (s storage) clearInBucket() bool { return s.inBucket && len(s.recipients) == 0 }

func (s storage) equal(other storage) bool {
	return s.inBucket == other.inBucket && len(without(s.recipients, other.recipients))+len(without(other.recipients, s.recipients)) == 0
}

// without returns the items of list that other lacks.
func without(list, other []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(other, item) })
}

// Draft is state that has been loaded. Changes to its Store stay in memory until Save.
type Draft struct {
	Store *state.Store

	w      *Workspace
	remote *bucket.Backend
	// storage is how the state was found, and target how Save is going to store it. New state is as the file says.
	storage
	target storage
	// secrets are the rows of access.SecretsTable that were found.
	secrets map[string]json.RawMessage
	saved   bool
	// shadowed means that the folder has an unused copy of the state that is in the bucket.
	shadowed bool
}

func (w *Workspace) wanted() storage {
	return storage{inBucket: w.bucket != nil, recipients: w.recipients}
}

// blank returns the draft of a cluster with no state.
func (w *Workspace) blank(remote *bucket.Backend) *Draft {
	return &Draft{Store: state.Memory(), w: w, remote: remote, storage: w.wanted(), target: w.wanted()}
}

// load looks in the bucket, if there is one, and then in the folder, whose state may have yet to move.
func (w *Workspace) load(remote *bucket.Backend) (d *Draft, err error) {
	d = w.blank(remote)
	if remote != nil {
		if d.Store, err = read(w, remote); err != nil {
			return nil, err
		}
	}
	if d.Store.Empty() {
		local, err := read(w.Folder, w.Folder)
		if err != nil || local.Empty() {
			return d, err
		}
		d.Store, d.inBucket = local, false
	} else if err := d.compareWithFolder(); err != nil {
		return nil, err
	}
	d.recipients = d.Store.Recipients()
	d.target, d.secrets = d.storage, d.Store.Snapshot().Tables[string(access.SecretsTable)]
	return d, nil
}

// compareWithFolder refuses the bucket's state where the folder has that of another cluster, as when `state.s3` was just
// added to the file and names a place that a colleague uses.
func (d *Draft) compareWithFolder() error {
	if d.w.Folder.Written().IsZero() {
		return nil
	}
	local, err := read(d.w.Folder, d.w.Folder)
	if err == nil {
		id := cluster.IDOf(local, d.w.name)
		d.shadowed = id != "" && id == cluster.IDOf(d.Store, d.w.name) || reflect.DeepEqual(local.Snapshot(), d.Store.Snapshot())
		if d.shadowed || local.Empty() {
			return nil
		}
	}
	return fmt.Errorf("%s and %s both hold a state of %s, and not of the same cluster. If the bucket's is someone else's, give "+
		"state.s3 another prefix. If the folder's is only an old copy, delete its state.json and journal.jsonl", d.w.Folder, d.w, d.w.name)
}

const addRecipients = "Under `state:` in the file, add the line `recipients: [age1…]` with the public key that " +
	"`age-keygen -o FILE` prints, and set " + keyFileVariable + " to that FILE"

func (w *Workspace) errInTheClear() error {
	if len(w.recipients) > 0 {
		return fmt.Errorf("the state in %s is not encrypted yet, and would get an SSH key: run `strake apply` first, which encrypts it", w)
	}
	return fmt.Errorf("the state of %s has the SSH keys of its machines, which must not go into %s in the clear. %s", w.name, w, addRecipients)
}

// CheckNewKeys fails if SSH keys that the state does not hold yet would go into a bucket in the clear.
func (d *Draft) CheckNewKeys() error {
	if d.w.MakesSecrets && len(d.secrets) == 0 && d.target.clearInBucket() {
		return d.w.errInTheClear()
	}
	return nil
}

// allowInTheClear refuses new secrets. It accepts those already in the bucket, so that the cluster can be destroyed.
func (d *Draft) allowInTheClear(table, key string, value json.RawMessage) error {
	if table != string(access.SecretsTable) || d.clearInBucket() && bytes.Equal(d.secrets[key], value) {
		return nil
	}
	return d.w.errInTheClear()
}

// backend returns what Save writes to. It fails if the age keys at hand could not read that again.
func (d *Draft) backend() (*state.Sealed, error) {
	identities, err := Identities()
	if err != nil {
		return nil, err
	}
	sealed := &state.Sealed{Backend: d.w.Folder, Recipients: d.target.recipients, Identities: identities}
	switch {
	case d.target.clearInBucket():
		sealed.Backend = state.Guarded{Backend: d.remote, Allow: d.allowInTheClear}
	case d.target.inBucket:
		sealed.Backend = d.remote
	}
	return sealed, explain(d.w, sealed.Check())
}

// CheckKey fails unless the age keys at hand could read what Save would write.
func (d *Draft) CheckKey() error {
	_, err := d.backend()
	return err
}

// Save writes the changes so far, and from then on saves each change as it is made. The draft must come from a Locked.
func (d *Draft) Save() error {
	if d.saved {
		return nil
	}
	backend, err := d.backend()
	if err != nil {
		return err
	}
	if d.clearInBucket() && !d.target.clearInBucket() {
		// These are encrypted first, so that if the run is killed in between, the next plan still shows the change.
		if err := d.remote.EncryptDamaged(d.target.recipients); err != nil {
			return explain(d.w, err)
		}
	}
	if err := d.Store.SaveTo(backend, !d.target.equal(d.storage)); err != nil {
		return err
	}
	d.saved = true
	if d.target.inBucket && !d.inBucket {
		return d.w.Folder.Remove()
	}
	return nil
}
