package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Holder says who has the lock.
type Holder struct {
	User    string    `json:"user"`
	Host    string    `json:"host"`
	PID     int       `json:"pid"`
	Command string    `json:"command"`
	Since   time.Time `json:"since"`
}

func (h Holder) String() string {
	return fmt.Sprintf("`%s`, run by %s on %s as process %d since %s", h.Command, h.User, h.Host, h.PID, h.Since.Local().Format(time.DateTime))
}

// LockedError means that a live process has the lock.
type LockedError struct {
	// Holder is nil if its record cannot be read.
	Holder *Holder
}

func (e *LockedError) Error() string {
	const advice = "the lock ends with that process, so wait for it or stop it"
	if e.Holder == nil {
		return "another Strake has locked this cluster; " + advice
	}
	return fmt.Sprintf("this cluster is locked by %s; %s", e.Holder, advice)
}

// Lock takes the cluster's lock for command, or fails at once with a LockedError. The kernel holds the lock for this
// process, so it cannot outlive it; the record in the file only names the holder.
func (f Folder) Lock(command string) (unlock func() error, err error) {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return nil, err
	}
	// State holds a key, and sits next to a file that belongs in git.
	if err := os.WriteFile(filepath.Join(filepath.Dir(string(f)), ".gitignore"), []byte("*\n"), 0o600); err != nil {
		return nil, err
	}
	path := f.lock()
	lock := flock.New(path)
	got, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	if !got {
		return nil, &LockedError{Holder: f.Holder()}
	}
	// The file stays: removing it would let two processes lock two different files.
	unlock = func() error { return errors.Join(os.Truncate(path, 0), lock.Unlock()) }
	record, err := json.Marshal(Self(command))
	if err == nil {
		err = os.WriteFile(path, record, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, unlock())
	}
	return unlock, nil
}

// Holder returns the last process that took the lock and did not give it back, or nil. That process may be dead.
func (f Folder) Holder() *Holder {
	var holder Holder
	data, err := os.ReadFile(f.lock())
	if err != nil || json.Unmarshal(data, &holder) != nil {
		return nil
	}
	return &holder
}

// Self returns this process as a holder.
func Self(command string) Holder {
	holder := Holder{User: fmt.Sprint("uid ", os.Getuid()), PID: os.Getpid(), Command: command, Since: time.Now()}
	if account, err := user.Current(); err == nil {
		holder.User = account.Username
	}
	holder.Host, _ = os.Hostname()
	return holder
}
