package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/strake-k8s/strake/internal/node/system"
)

const blockBegin, blockEnd = "# BEGIN strake\n", "# END strake\n"

// Block marks lines as Strake's, for a file that it shares with others.
func Block(lines ...string) string { return blockBegin + strings.Join(append(lines, blockEnd), "\n") }

// setBlock makes block the head of a file, and keeps every other line. An empty block is removed. mode is for a new file.
func setBlock(path string, mode fs.FileMode, block string) error {
	if !resolves(path) {
		if block == "" {
			return nil
		}
		if err := os.WriteFile(path, nil, mode); err != nil {
			return err
		}
	}
	file, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	content, info, err := readRegular(file)
	if err != nil {
		return err
	}
	return system.WriteFile(file, []byte(block+withoutBlock(content)), info.Mode())
}

// readRegular does not wait on a pipe or a device.
func readRegular(path string) (string, fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", nil, err
	}
	if !info.Mode().IsRegular() {
		return "", nil, errors.New(path + " is not a regular file")
	}
	content, err := os.ReadFile(path)
	return string(content), info, err
}

// withoutBlock keeps the lines after a mark that has lost its partner, since those may be anyone's.
func withoutBlock(content string) string {
	var kept, held strings.Builder
	to := &kept
	for line := range strings.Lines(content) {
		switch line = strings.TrimSuffix(line, "\n") + "\n"; line {
		case blockBegin:
			kept.WriteString(held.String())
			held.Reset()
			to = &held
		case blockEnd:
			held.Reset()
			to = &kept
		default:
			to.WriteString(line)
		}
	}
	return kept.String() + held.String()
}

func checkBlock(path, block string) error {
	if content, _, _ := readRegular(path); !strings.Contains(content, block) {
		return fmt.Errorf("Strake's lines in %s were changed", path) //nolint:staticcheck // Strake is a name.
	}
	return nil
}
