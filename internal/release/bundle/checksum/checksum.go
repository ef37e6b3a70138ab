// Package checksum reads the checksum files that projects publish beside their releases, for Strake and for strake-node.
package checksum

import (
	"crypto/sha256"
	"path"
	"strings"
)

// Find returns a SHA-256 that stands alone on a line of text, or that of a file in the output of sha256sum. It returns ""
// if there is neither. runc's list has every architecture, and a PGP signature around it.
func Find(text, file string) string {
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if len(words) > 0 && isSHA256(words[0]) && (len(words) == 1 || path.Base(strings.TrimPrefix(words[1], "*")) == file) {
			return words[0]
		}
	}
	return ""
}

func isSHA256(word string) bool {
	return len(word) == 2*sha256.Size && strings.Trim(word, "0123456789abcdef") == ""
}
