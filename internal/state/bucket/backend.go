package bucket

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/state"
)

const (
	// SnapshotName is that of the object which every state has.
	SnapshotName = "state.json"
	journals     = "journal/"
	damaged      = "damaged/"
	ageSuffix    = ".age"
	// headFormat is the version of head.
	headFormat = 1
	fanOut     = 16
)

// head is the content of state.json. Each snapshot has a journal of its own, with an object for each entry, so one
// write replaces both.
type head struct {
	FormatVersion int             `json:"formatVersion"`
	Journal       string          `json:"journal"`
	Snapshot      json.RawMessage `json:"snapshot"`
}

// Backend is the state.Backend of a Place.
type Backend struct {
	ctx   context.Context //nolint:containedctx // A Table takes none, and the backend lasts for one command.
	place Place
	lock  *Lock

	// etag is the snapshot's, as last read or written.
	etag    string
	journal string
	entries int
}

// Reader returns a backend that can only be loaded.
func (p Place) Reader(ctx context.Context) *Backend { return &Backend{ctx: ctx, place: p} }

// Backend returns a backend that writes while the lock holds, also after ctx has ended.
func (l *Lock) Backend(ctx context.Context) *Backend {
	return &Backend{ctx: context.WithoutCancel(ctx), place: l.place, lock: l}
}

// Load implements state.Backend.
func (b *Backend) Load() (snapshot []byte, journal [][]byte, err error) {
	found, err := b.place.get(b.ctx, SnapshotName)
	const tries = 5
	for range tries {
		if b.etag = found.etag; err != nil || found.etag == "" {
			return nil, nil, err
		}
		var h head
		if h, err = decodeHead(found.body); err != nil {
			return nil, nil, err
		}
		if _, journal, err = b.readAll(journals + h.Journal + "/"); err != nil {
			return nil, nil, err
		}
		// A reader has no lock, so the journal may have been compacted during the read.
		if found, err = b.place.get(b.ctx, SnapshotName); err == nil && found.etag == b.etag {
			return h.Snapshot, journal, nil
		}
	}
	return nil, nil, errors.Join(err, errChanged)
}

func decodeHead(data []byte) (h head, err error) {
	err = json.Unmarshal(data, &h)
	switch {
	case h.FormatVersion > headFormat:
		return h, fmt.Errorf("the state has format %d and this Strake reads up to %d: use a newer Strake", h.FormatVersion, headFormat)
	case err != nil:
		return h, fmt.Errorf("%w: %w", state.ErrDamaged, err)
	case h.Journal == "" || h.Snapshot == nil:
		return h, fmt.Errorf("%w: it is not a Strake state", state.ErrDamaged)
	}
	return h, nil
}

func (b *Backend) readAll(prefix string) (names []string, bodies [][]byte, err error) {
	if names, err = b.place.list(b.ctx, prefix); err != nil {
		return nil, nil, err
	}
	bodies = make([][]byte, len(names))
	group, ctx := errgroup.WithContext(b.ctx)
	group.SetLimit(fanOut)
	for i, name := range names {
		group.Go(func() error {
			found, err := b.place.get(ctx, name)
			bodies[i] = found.body
			return err
		})
	}
	return names, bodies, group.Wait()
}

// Append implements state.Backend.
func (b *Backend) Append(entry []byte) error {
	if err := b.lock.Err(); err != nil {
		return err
	}
	b.entries++
	if _, err := b.place.swap(b.ctx, fmt.Sprintf("%s%s/%010d", journals, b.journal, b.entries), "", entry); err != nil {
		return err
	}
	// If the lock is still ours after the write, the next holder is sure to read the entry.
	return b.lock.renew(b.ctx)
}

// Replace implements state.Backend.
func (b *Backend) Replace(snapshot []byte) error {
	next := head{FormatVersion: headFormat, Journal: rand.Text(), Snapshot: snapshot}
	body, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return b.supersede(func() error {
		etag, err := b.place.swap(b.ctx, SnapshotName, b.etag, body)
		if err == nil {
			b.etag, b.journal, b.entries = etag, next.Journal, 0
		}
		return err
	})
}

// Remove implements state.Backend.
func (b *Backend) Remove() error {
	return b.supersede(func() (err error) {
		if b.etag != "" {
			err = b.place.remove(b.ctx, SnapshotName, b.etag)
		}
		if err == nil {
			b.etag = ""
		}
		return err
	})
}

// supersede changes the snapshot, and then deletes the journals. It lists them first, so that a run that is paused in
// between cannot delete the next holder's journal.
func (b *Backend) supersede(change func() error) error {
	if err := b.lock.renew(b.ctx); err != nil {
		return err
	}
	old, err := b.place.list(b.ctx, journals)
	if err == nil {
		err = change()
	}
	if err != nil {
		return err
	}
	return b.place.removeAll(b.ctx, old)
}

// SetAside moves damaged state to another prefix, so that new state can take its place and nothing is lost. With
// recipients the copies are age files. Without, allowClear is first asked whether the bytes may be copied as they are.
func (b *Backend) SetAside(recipients []string, allowClear func(body []byte) error) error {
	found, err := b.place.get(b.ctx, SnapshotName)
	if err != nil {
		return err
	}
	names, bodies, err := b.readAll(journals)
	if err != nil {
		return err
	}
	b.etag, names, bodies = found.etag, append(names, SnapshotName), append(bodies, found.body)
	if len(recipients) == 0 {
		if err := allowClear(bytes.Join(bodies, nil)); err != nil {
			return err
		}
	}
	folder := path.Join(damaged, rand.Text())
	for i, name := range names {
		if err := b.keepCopy(path.Join(folder, name), bodies[i], recipients); err != nil {
			return err
		}
	}
	return b.Remove()
}

func (b *Backend) keepCopy(name string, body []byte, recipients []string) (err error) {
	if len(recipients) > 0 {
		name += ageSuffix
		if body, err = state.Encrypt(body, recipients); err != nil {
			return err
		}
	}
	// A run that was killed may have written this copy already.
	before, err := b.place.get(b.ctx, name)
	if err == nil {
		_, err = b.place.swap(b.ctx, name, before.etag, body)
	}
	return err
}

// EncryptDamaged replaces the copies that were set aside in the clear with age files.
func (b *Backend) EncryptDamaged(recipients []string) error {
	names, bodies, err := b.readAll(damaged)
	if err != nil {
		return err
	}
	var done []string
	for i, name := range names {
		if strings.HasSuffix(name, ageSuffix) {
			continue
		}
		if err := b.keepCopy(name, bodies[i], recipients); err != nil {
			return err
		}
		done = append(done, name)
	}
	return b.place.removeAll(b.ctx, done)
}
