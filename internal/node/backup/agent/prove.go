package agent

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// ErrOverreach means that the control planes' credentials can read more than their own backups.
	ErrOverreach rpc.Code = "the control planes' credentials must not reach other clusters' objects or the state"
	// ErrDenied means that they lack a right that backups need.
	ErrDenied rpc.Code = "the control planes' credentials cannot store backups"
)

// Foreign is a part of a bucket that the control planes must not be able to list.
type Foreign struct {
	Bucket Bucket
	// Objects exist there, and must not be readable. S3 denies a missing object even to one who could read it.
	Objects []string
	// OtherStore marks one that has not issued the key, and may refuse it as malformed.
	OtherStore bool
}

// CheckConfined tries each place with a key, and fails unless all is denied.
func CheckConfined(ctx context.Context, key Key, places []Foreign) error {
	judge := func(place Foreign, what string, err error) error {
		switch status := statusOf(err); {
		case err == nil:
			return fmt.Errorf("%w, and they can %s", ErrOverreach, what)
		case status == http.StatusForbidden || status == http.StatusUnauthorized || status == http.StatusNotFound,
			status == http.StatusBadRequest && place.OtherStore:
			return nil
		}
		return fmt.Errorf("check what the control planes' credentials can read: %w", err)
	}
	for _, place := range places {
		client := place.Bucket.With(key)
		for _, name := range place.Objects {
			body, err := client.Get(ctx, name)
			if err == nil {
				body.Close()
			}
			if err := judge(place, "read "+client.String()+name, err); err != nil {
				return err
			}
		}
		_, _, err := client.Page(ctx, "", "")
		if err := judge(place, "list "+client.String(), err); err != nil {
			return err
		}
	}
	return nil
}

// checkWritable stores, lists and deletes a small file, as a backup would.
func checkWritable(ctx context.Context, d Destination, key Key, dir string) (err error) {
	defer func() {
		if statusOf(err) == http.StatusForbidden {
			err = fmt.Errorf("%w: %w", ErrDenied, err)
		}
	}()
	store, scratch := d.open(key, dir)
	// The daemon may be at work in the scratch folder itself.
	path, name := filepath.Join(filepath.Dir(scratch), ".probe"), d.ID+"/probe-"+rand.Text()
	defer os.Remove(path)
	if err := system.WriteFile(path, []byte(name), 0o600); err != nil {
		return err
	}
	// Listing comes first, so that the lack of that right leaves nothing behind.
	if _, err := store.List(ctx, name); err != nil {
		return err
	}
	if err := store.Put(ctx, name, path); err != nil {
		return err
	}
	// This also takes away what a killed or refused check has left.
	probes, err := store.List(ctx, d.ID+"/probe-")
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(probes, func(o Object) bool { return o.Name == name }) {
		return fmt.Errorf("%s was stored, and is not listed", name)
	}
	for _, probe := range probes {
		if err := store.Delete(ctx, probe.Name); err != nil {
			return err
		}
	}
	return nil
}
