package agent

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// partialPrefix begins the name of a file or folder that is still being written.
const partialPrefix = ".partial-"

// stamp changes whenever a file does, and costs no reading. It is the text of `stat -c %s,%.9Y,%a`, or "" for no file.
func stamp(path string) string {
	info, err := os.Lstat(path)
	if err != nil {
		return ""
	}
	modified := info.ModTime()
	return fmt.Sprintf("%d,%d.%09d,%o", info.Size(), modified.Unix(), modified.Nanosecond(), info.Sys().(*syscall.Stat_t).Mode&0o7777)
}

// hashFile returns a file's SHA-256, or "" if it cannot be read.
func hashFile(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return ""
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// readText returns "" for a file that cannot be read. For each of our records, that has the work done again.
func readText(path string) string {
	content, _ := os.ReadFile(path)
	return strings.TrimSpace(string(content))
}

// writeRecord does not wait for the disk: a record that is lost or cut short only has its files checked or sent again.
func writeRecord(path string, lines ...string) error {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(line + "\n")
	}
	return os.WriteFile(path, []byte(text.String()), 0o644)
}

// visible returns the sorted names in a folder that do not begin with a dot, and none if it cannot be read.
func visible(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names
}

// makeDirs makes folders that all may read, whatever mode they had. Each must come after its parent.
func makeDirs(dirs ...string) error {
	for _, dir := range dirs {
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
			return err
		}
	}
	return nil
}

// removePartials removes what a call that was killed left in a folder.
func removePartials(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), partialPrefix) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// prune removes the folders in dir whose names are prefix and an old version. It keeps the wanted version, the highest
// other one, and the folder inUse.
func prune(dir, prefix, wanted, inUse string) error {
	others := slices.DeleteFunc(visible(dir), func(name string) bool { return !strings.HasPrefix(name, prefix) || name == prefix+wanted })
	slices.SortFunc(others, func(a, b string) int { return slices.Compare(numbersIn(a), numbersIn(b)) })
	used, _ := os.Stat(inUse)
	for _, name := range others[:max(0, len(others)-1)] {
		if info, _ := os.Stat(filepath.Join(dir, name)); os.SameFile(info, used) {
			continue
		}
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func numbersIn(name string) []int {
	var numbers []int
	for digits := range strings.FieldsFuncSeq(name, func(r rune) bool { return r < '0' || r > '9' }) {
		number, _ := strconv.Atoi(digits)
		numbers = append(numbers, number)
	}
	return numbers
}
