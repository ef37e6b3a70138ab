package workspace

import (
	"fmt"
	"os"
	"strings"

	"filippo.io/age"
)

// The variables that hold an age identity, and the path of a file with one.
const (
	keyVariable     = "STRAKE_AGE_KEY"
	keyFileVariable = "STRAKE_AGE_KEY_FILE"
)

// Identities returns the age secret keys that the environment gives, if any.
func Identities() ([]age.Identity, error) {
	text := os.Getenv(keyVariable)
	if path := os.Getenv(keyFileVariable); path != "" {
		// The error would quote the path, which may be the key itself if the user mixed up the variables.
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
		return nil, nil
	}
	// A key that was pasted into a pipeline's settings often has a space at its end.
	identities, err := age.ParseIdentities(strings.NewReader(strings.TrimSpace(text)))
	if err != nil {
		return nil, fmt.Errorf("%s or %s gives no age secret key, as `age-keygen` writes one", keyVariable, keyFileVariable)
	}
	return identities, nil
}
