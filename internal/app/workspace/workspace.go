// Package workspace opens a cluster's state where its file says: beside the file or in S3, encrypted or not.
package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/state/bucket"
)

// Workspace is the place of one cluster's state.
type Workspace struct {
	// Folder holds the state if there is no bucket. It always holds the cluster's other local files.
	Folder state.Folder
	// MakesSecrets means that Strake generates SSH keys for this provider, which the state then holds.
	MakesSecrets bool

	name       string
	bucket     *bucket.Place
	recipients []string
}

// Open finds a file's workspace. It contacts nothing.
func Open(ctx context.Context, file *config.Cluster, redactor *secret.Redactor) (*Workspace, error) {
	w := &Workspace{Folder: state.Beside(file.Path, file.Name), name: file.Name, recipients: file.State.Recipients}
	if file.State.S3 == nil {
		return w, nil
	}
	place, err := placeOf(ctx, *file.State.S3, file.Name, redactor)
	if err != nil {
		return nil, fmt.Errorf("state.s3: %w", err)
	}
	w.bucket = &place
	return w, nil
}

func (w *Workspace) String() string {
	if w.bucket != nil {
		return w.bucket.String()
	}
	return string(w.Folder)
}

// explain adds the state's location and a remedy to an error.
func explain(where any, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, state.ErrDamaged):
		return fmt.Errorf("%s: %w. `strake state recover` sets it aside and rebuilds it", where, err)
	case errors.Is(err, state.ErrNoIdentity):
		return fmt.Errorf("%s: %w. Put the secret key of a recipient in %s, or the path of its file in %s",
			where, err, keyVariable, keyFileVariable)
	}
	return fmt.Errorf("%s: %w", where, err)
}

func read(where any, backend state.Backend) (*state.Store, error) {
	identities, err := Identities()
	if err != nil {
		return nil, err
	}
	store, err := state.Read(&state.Sealed{Backend: backend, Identities: identities})
	return store, explain(where, err)
}

// Load reads the state for a command that changes none. It takes no lock, so it works during an apply.
func (w *Workspace) Load(ctx context.Context) (*Draft, error) {
	if w.bucket == nil {
		return w.load(nil)
	}
	return w.load(w.bucket.Reader(ctx))
}

// Read is Load for a caller that needs only the rows.
func (w *Workspace) Read(ctx context.Context) (*state.Store, error) {
	draft, err := w.Load(ctx)
	if err != nil {
		return nil, err
	}
	return draft.Store, nil
}

// Locked is a workspace whose lock is held.
type Locked struct {
	*Workspace

	// remote is nil where the file names no bucket.
	remote *bucket.Backend
	// inFolder says that the state was found in the folder, whatever the file says.
	inFolder bool
}

// String says where the state is now.
func (l *Locked) String() string {
	if l.inFolder {
		return string(l.Folder)
	}
	return l.Workspace.String()
}

// WithLock runs do with the lock. Its context ends if the lock is lost.
func (w *Workspace) WithLock(ctx context.Context, command string, do func(context.Context, *Locked) error) (err error) {
	unlock, err := w.Folder.Lock(command)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	if w.bucket == nil {
		return do(ctx, &Locked{Workspace: w})
	}
	leased, lock, err := w.bucket.Lock(ctx, command)
	if err != nil {
		return explain(w, err)
	}
	err = do(leased, &Locked{Workspace: w, remote: lock.Backend(ctx)})
	released := lock.Release(ctx)
	if errors.Is(released, bucket.ErrLost) {
		// Any other error is a consequence of losing the lock.
		return explain(w, released)
	}
	return errors.Join(err, explain(w, released))
}

// Draft loads the state for a command that may go on to change it. The caller closes its store.
func (l *Locked) Draft() (*Draft, error) {
	draft, err := l.load(l.remote)
	if err != nil {
		return nil, err
	}
	l.inFolder = !draft.inBucket
	return draft, nil
}

// Open loads the state for writing, where it is and for the recipients that it has. The caller closes the store.
func (l *Locked) Open() (*state.Store, error) {
	draft, err := l.Draft()
	if err != nil {
		return nil, err
	}
	return draft.Store, draft.Save()
}

// Read loads the state that is to be rebuilt in memory. It fails at once if the outcome could not be saved.
func (l *Locked) Read(ctx context.Context) (*state.Store, error) {
	draft, err := l.Load(ctx)
	if errors.Is(err, state.ErrDamaged) {
		return nil, cmp.Or(l.blank(l.remote).CheckNewKeys(), err)
	}
	if err != nil {
		return nil, err
	}
	return draft.Store, draft.CheckNewKeys()
}

// SetAside keeps damaged state under another name, so that new state can take its place.
func (l *Locked) SetAside() error {
	if l.remote != nil {
		if _, err := read(l, l.remote); errors.Is(err, state.ErrDamaged) {
			return l.remote.SetAside(l.recipients, func(stored []byte) error {
				if bytes.Contains(stored, []byte(strconv.Quote(string(access.SecretsTable)))) {
					return l.errInTheClear()
				}
				return l.refuseDecrypting(stored)
			})
		}
	}
	snapshot, journal, err := l.Folder.Load()
	if err == nil {
		err = l.refuseDecrypting(bytes.Join(append(journal, snapshot), nil))
	}
	if err != nil {
		return err
	}
	return l.Folder.SetAside()
}

// refuseDecrypting keeps encrypted state from being rebuilt in the clear. The recipients that damaged state names cannot
// be trusted, so the file has to name them.
func (l *Locked) refuseDecrypting(damaged []byte) error {
	if len(l.recipients) > 0 || !state.LooksEncrypted(damaged) {
		return nil
	}
	return fmt.Errorf("the damaged state of %s was encrypted, and its replacement would not be. %s", l.name, addRecipients)
}

// Unlock frees the lock of a holder that is gone. A lock in a bucket can also be taken from a live holder, if agree
// returns nil.
func (w *Workspace) Unlock(ctx context.Context, agree func(*state.Holder) error) error {
	if w.bucket != nil {
		return explain(w, w.bucket.Unlock(ctx, agree))
	}
	return w.WithLock(ctx, "strake state unlock", func(context.Context, *Locked) error { return nil })
}
