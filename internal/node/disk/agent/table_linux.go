package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// ownOption marks Strake's lines, and nameOption says which disk each is for.
	ownOption  = "x-strake.disk"
	nameOption = "x-strake.name="
)

// table is the lines of a file in fstab's format, without their line breaks.
type table []string

func parseTable(text string) table {
	var t table
	for line := range strings.Lines(text) {
		t = append(t, strings.TrimSuffix(line, "\n"))
	}
	return t
}

// readTable takes a missing file for an empty one.
func readTable(path string) (table, error) {
	text, err := system.ReadOptional(path)
	return parseTable(text), err
}

func fields(line string) []string {
	return strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' })
}

var octalEscape = regexp.MustCompile(`\\[0-3][0-7]{2}`)

// unescape reads a field of fstab or of the kernel's tables.
func unescape(field string) string {
	return octalEscape.ReplaceAllStringFunc(field, func(escape string) string {
		b, _ := strconv.ParseUint(escape[1:], 8, 8) // The pattern admits only what fits.
		return string([]byte{byte(b)})
	})
}

// targetOf returns a line's mount point, and nothing for a comment or a line too short to mount anything.
func targetOf(line string) string {
	if f := fields(line); len(f) >= 3 && !strings.HasPrefix(f[0], "#") {
		return unescape(f[1])
	}
	return ""
}

func hasOption(line, option string) bool {
	f := fields(line)
	return len(f) >= 4 && !strings.HasPrefix(f[0], "#") && slices.Contains(strings.Split(f[3], ","), option)
}

func isOwn(line string) bool { return hasOption(line, ownOption) }

// own returns Strake's lines.
func (t table) own() table {
	return slices.DeleteFunc(slices.Clone(t), func(line string) bool { return !isOwn(line) })
}

// taken reports whether a line that is not Strake's mounts something on path.
func (t table) taken(path string) bool {
	return slices.ContainsFunc(t, func(line string) bool { return !isOwn(line) && strings.TrimSuffix(targetOf(line), "/") == path })
}

// with returns the text that has other lines for one disk. Strake's come last, sorted, so that a parent is mounted first.
func (t table) with(disk string, lines table) string {
	own := append(slices.DeleteFunc(t.own(), func(line string) bool { return hasOption(line, nameOption+disk) }), lines.own()...)
	slices.SortFunc(own, func(a, b string) int { return cmp.Or(cmp.Compare(fields(a)[1], fields(b)[1]), cmp.Compare(a, b)) })
	var text strings.Builder
	for _, line := range append(slices.DeleteFunc(slices.Clone(t), isOwn), own...) {
		text.WriteString(line + "\n")
	}
	return text.String()
}

// record replaces the lines of one disk in a file, whole or not at all.
func (w writer) record(path, disk, lines string) error {
	path = resolve(path)
	old, err := system.ReadOptional(path)
	if err != nil {
		return err
	}
	text := parseTable(old).with(disk, parseTable(lines))
	if text == old {
		return nil
	}
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode()
	}
	// system.WriteFile would write a file that is a mount point in place, and half an fstab may keep a host from booting.
	next := path + ".strake"
	err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), withFile(next, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, func(file *os.File) error {
		_, err := file.WriteString(text)
		return errors.Join(err, file.Chmod(mode), file.Sync())
	}))
	if err == nil {
		w.notef("writing %s", path)
		err = os.Rename(next, path)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("cannot replace %s, which is unchanged: %w", path, err), system.Remove(next))
	}
	return withFile(filepath.Dir(path), os.O_RDONLY, (*os.File).Sync)
}
