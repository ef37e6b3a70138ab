package cost

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

const (
	// A list is not read again for freshAge, and serves until usableAge where it cannot be.
	freshAge  = 24 * time.Hour
	usableAge = 30 * 24 * time.Hour
	// failureAge is how long a refusal, or an answer that did not come, is remembered.
	failureAge = 15 * time.Minute
)

// entry is what the cache knows of one list.
type entry struct {
	List
	Read time.Time `json:"read,omitzero"`
	// Failed is when the list last could not be read, and Refusal why. That is empty if no answer came in time.
	Failed  time.Time `json:"failed,omitzero"`
	Refusal string    `json:"refusal,omitempty"`
}

// within is false for a time in the future, which a clock that was wrong leaves behind.
func within(t time.Time, age time.Duration) bool {
	since := time.Since(t)
	return since >= 0 && since < age
}

func (e entry) fresh() bool   { return within(e.Read, freshAge) }
func (e entry) usable() bool  { return within(e.Read, usableAge) }
func (e entry) refused() bool { return within(e.Failed, failureAge) && e.Refusal != "" }
func (e entry) late() bool    { return within(e.Failed, failureAge) && e.Refusal == "" }

// cache is a folder with a file for each list. No error of it reaches a plan, which would only have to ask again.
type cache string

func (c cache) path(name string) string {
	return filepath.Join(string(c), fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(name))))
}

func (c cache) read(name string) entry {
	var e entry
	if data, err := os.ReadFile(c.path(name)); err != nil || json.Unmarshal(data, &e) != nil {
		return entry{}
	}
	return e
}

// write also removes the lists that are too old to serve.
func (c cache) write(name string, e entry) {
	if data, err := json.Marshal(e); err == nil {
		_ = atomicfile.Write(c.path(name), data, 0o600)
	}
	files, _ := os.ReadDir(string(c))
	for _, file := range files {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > usableAge {
			_ = os.Remove(filepath.Join(string(c), file.Name()))
		}
	}
}
