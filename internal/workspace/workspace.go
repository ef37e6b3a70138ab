// Package workspace opens a file's state where the file says that it is: beside it or in S3, encrypted or not.
package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"filippo.io/age"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/state/bucket"
)

// The variables that hold an age identity, and the path of a file with one.
const (
	keyVariable     = "STRAKE_AGE_KEY"
	keyFileVariable = "STRAKE_AGE_KEY_FILE"
)

// Workspace is the place of one cluster's state.
type Workspace struct {
	// Folder has the state unless the bucket does, and in any case the files that go with it.
	Folder state.Folder

	bucket     *bucket.Place
	recipients []string
}

// Open finds a file's workspace. It contacts nothing.
func Open(ctx context.Context, file *config.Cluster, redactor *secret.Redactor) (*Workspace, error) {
	w := &Workspace{Folder: state.Beside(file.Path, file.Name), recipients: file.State.Recipients}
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

// explain says where the state is, and what to do.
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

func (w *Workspace) sealed(backend state.Backend) (*state.Sealed, error) {
	sealed := &state.Sealed{Backend: backend, Recipients: w.recipients}
	text := os.Getenv(keyVariable)
	if path := os.Getenv(keyFileVariable); path != "" {
		// An error would repeat the path, which by a slip may be the key itself.
		if strings.Contains(path, "AGE-SECRET-KEY-") {
			return nil, fmt.Errorf("%s holds a key, and not a path: use %s", keyFileVariable, keyVariable)
		}
		data, err := os.ReadFile(path) //nolint:gosec // The user names the file.
		if err != nil {
			return nil, fmt.Errorf("%s: %w", keyFileVariable, err)
		}
		text += "\n" + string(data)
	}
	if text == "" {
		return sealed, nil
	}
	// A key that was pasted into a pipeline's settings often has a space at its end.
	text = strings.TrimSpace(text)
	var err error
	if sealed.Identities, err = age.ParseIdentities(strings.NewReader(text)); err != nil {
		return nil, fmt.Errorf("%s or %s gives no age secret key, as `age-keygen` writes one", keyVariable, keyFileVariable)
	}
	return sealed, nil
}

func (w *Workspace) read(where any, backend state.Backend) (*state.Store, error) {
	sealed, err := w.sealed(backend)
	if err != nil {
		return nil, err
	}
	store, err := state.Read(sealed)
	return store, explain(where, err)
}

// Read loads the state for a command that changes none. It takes no lock, so it works during an apply.
func (w *Workspace) Read(ctx context.Context) (*state.Store, error) {
	if w.bucket != nil {
		if store, err := w.read(w, w.bucket.Reader(ctx)); err != nil || !store.Empty() {
			return store, err
		}
		// What is in the folder has yet to move.
	}
	return w.read(w.Folder, w.Folder)
}

// Held is a workspace whose lock is held.
type Held struct {
	*Workspace

	backend interface {
		state.Backend
		SetAside() error
	}
}

// Hold runs do with the lock. Its context ends if the lock is lost.
func (w *Workspace) Hold(ctx context.Context, command string, do func(context.Context, *Held) error) (err error) {
	unlock, err := w.Folder.Lock(command)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	if w.bucket == nil {
		return do(ctx, &Held{Workspace: w, backend: w.Folder})
	}
	leased, lock, err := w.bucket.Lock(ctx, command)
	if err != nil {
		return explain(w, err)
	}
	err = do(leased, &Held{Workspace: w, backend: lock.Backend(ctx)})
	released := lock.Release(ctx)
	if errors.Is(released, bucket.ErrLost) {
		// All else that failed follows from this.
		return explain(w, released)
	}
	return errors.Join(err, explain(w, released))
}

// Open loads the state for writing. The caller closes the store.
func (h *Held) Open() (*state.Store, error) {
	sealed, err := h.sealed(h.backend)
	if err != nil {
		return nil, err
	}
	store, err := state.Open(sealed)
	if err == nil {
		err = sealed.Check()
	}
	if err == nil && sealed.Outdated() {
		err = store.Compact()
	}
	if err != nil {
		return nil, explain(h, err)
	}
	if h.bucket != nil && store.Empty() {
		return store, h.moveInto(store)
	}
	return store, nil
}

// moveInto takes the folder's state, if it has any, to the bucket.
func (h *Held) moveInto(store *state.Store) error {
	local, err := h.read(h.Folder, h.Folder)
	if err != nil {
		return err
	}
	if err := store.Merge(local); err != nil {
		return explain(h, err)
	}
	return h.Folder.Remove()
}

// SetAside keeps damaged state under another name, so that new state can take its place.
func (h *Held) SetAside() error {
	if _, err := h.read(h, h.backend); errors.Is(err, state.ErrDamaged) {
		return h.backend.SetAside()
	}
	return h.Folder.SetAside()
}

// Unlock frees the lock of a holder that is gone. Only a bucket's can be taken from one that may be alive, if agree does.
func (w *Workspace) Unlock(ctx context.Context, agree func(*state.Holder) error) error {
	if w.bucket != nil {
		return explain(w, w.bucket.Unlock(ctx, agree))
	}
	return w.Hold(ctx, "strake state unlock", func(context.Context, *Held) error { return nil })
}
