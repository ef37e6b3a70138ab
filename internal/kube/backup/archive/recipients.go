package archive

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"filippo.io/age"
)

// AgeMagic is how any age file begins.
const AgeMagic = "age-encryption.org/"

// MarkedStart is how an encrypted backup begins. age passes over a stanza that it does not know, and this one tells a
// backup from other age files without a key.
const MarkedStart = AgeMagic + "v1\n-> " + format + "\n"

// marked is a recipient that puts the mark before its own stanzas.
type marked struct{ age.Recipient }

// WrapWithLabels implements age.RecipientWithLabels, which age prefers to Wrap.
func (m marked) WrapWithLabels(fileKey []byte) (stanzas []*age.Stanza, labels []string, err error) {
	if labelled, ok := m.Recipient.(age.RecipientWithLabels); ok {
		stanzas, labels, err = labelled.WrapWithLabels(fileKey)
	} else {
		stanzas, err = m.Wrap(fileKey)
	}
	return append([]*age.Stanza{{Type: format}}, stanzas...), labels, err
}

func parseRecipients(recipients []string) ([]age.Recipient, error) {
	if len(recipients) == 0 {
		return nil, nil
	}
	keys, err := age.ParseRecipients(strings.NewReader(strings.Join(recipients, "\n")))
	if err != nil {
		return nil, fmt.Errorf("recipients, in the file or after --recipient, must be age public keys: %w", err)
	}
	keys[0] = marked{keys[0]}
	return keys, nil
}

// Extend returns recipients and more, each once. Where age cannot encrypt for both, since one list is post-quantum and
// the other is not, it returns recipients alone.
func Extend(recipients, more []string) []string {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(recipients, more))))
	if keys, err := parseRecipients(all); err == nil && len(recipients) > 0 {
		if _, err := age.Encrypt(io.Discard, keys...); err != nil {
			return recipients
		}
	}
	return all
}
