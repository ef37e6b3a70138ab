package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMemoryIsNotLoweredBelowWhatCannotBeReclaimed(t *testing.T) {
	const mi = 1 << 20
	for limit, refused := range map[int64]bool{299 * mi: true, 300 * mi: false, 0: false} {
		top := t.TempDir()
		file := func(name string) string { return filepath.Join(top, inner, name) }
		stat := fmt.Sprintf("anon %d\nfile %d\nshmem %d\ninactive_file %d\nactive_file %d\nslab_reclaimable %d\n", 200*mi, 750*mi, 100*mi, 400*mi, 250*mi, 50*mi)
		if err := errors.Join(
			os.Mkdir(file(""), 0o700), os.WriteFile(file("memory.max"), []byte("as it was"), 0o600),
			os.WriteFile(file("memory.current"), fmt.Appendln(nil, 1000*mi), 0o600), os.WriteFile(file("memory.stat"), []byte(stat), 0o600),
		); err != nil {
			t.Fatal(err)
		}
		err := Group{top}.Limit(Limits{Memory: limit})
		now, _ := os.ReadFile(file("memory.max"))
		if strings.Contains(fmt.Sprint(err), "it uses 300Mi") != refused || (string(now) == "as it was") != refused {
			t.Errorf("a limit of %d gave %v, and memory.max is %q", limit, err, now)
		}
	}
}
