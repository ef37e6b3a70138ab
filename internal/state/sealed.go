package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"
)

// sealedFormat marks encrypted state, so that an older Strake asks to be upgraded instead of reporting damage.
const sealedFormat = 2

// ErrNoIdentity means that none of the age keys at hand fits.
var ErrNoIdentity = errors.New("no age key that fits was given")

// envelope is an encrypted snapshot, or an encrypted entry of the journal.
type envelope struct {
	FormatVersion int      `json:"formatVersion"`
	Recipients    []string `json:"recipients,omitempty"`
	Age           []byte   `json:"age"`
}

// Sealed is a Backend that encrypts what it writes to another, if it has recipients. It reads either kind.
type Sealed struct {
	Backend

	Recipients []string
	Identities []age.Identity

	// loadedFor are the recipients of the snapshot that was loaded.
	loadedFor []string
}

// recipientsField repeats the recipients inside an encrypted snapshot. Later writes go to those, so that someone who can
// only edit the envelope cannot add a key of their own.
const recipientsField = "recipients"

// LooksEncrypted reports whether stored bytes, which may be damaged, have part of an envelope.
func LooksEncrypted(data []byte) bool {
	return bytes.Contains(data, fmt.Appendf(nil, `{"formatVersion":%d,"`, sealedFormat))
}

// Check fails unless what would be written could be read again with the identities.
func (s *Sealed) Check() error {
	sealed, err := s.seal([]byte("{}"), nil)
	if err == nil {
		_, _, err = s.open(sealed)
	}
	if errors.Is(err, ErrNoIdentity) {
		return fmt.Errorf("the state would be encrypted for state.recipients, and %w", ErrNoIdentity)
	}
	return err
}

// Load implements Backend.
func (s *Sealed) Load() (snapshot []byte, journal [][]byte, err error) {
	if snapshot, journal, err = s.Backend.Load(); err != nil || snapshot == nil {
		return nil, journal, err
	}
	snapshot, recipients, err := s.openSnapshot(snapshot)
	if err != nil {
		return nil, nil, err
	}
	s.loadedFor = recipients
	for i := range journal {
		if journal[i], _, err = s.open(journal[i]); err != nil {
			return nil, nil, err
		}
	}
	return snapshot, journal, nil
}

func (s *Sealed) openSnapshot(data []byte) (plain []byte, recipients []string, err error) {
	if plain, recipients, err = s.open(data); err != nil || bytes.Equal(plain, data) {
		return plain, nil, err
	}
	var inside struct{ Recipients []string }
	if json.Unmarshal(plain, &inside) == nil && len(inside.Recipients) > 0 {
		return plain, inside.Recipients, nil
	}
	if len(recipients) == 0 {
		return nil, nil, fmt.Errorf("%w: it is encrypted and names no recipients", ErrDamaged)
	}
	return plain, recipients, nil
}

// Append implements Backend.
func (s *Sealed) Append(entry []byte) error {
	sealed, err := s.seal(entry, nil)
	if err != nil {
		return err
	}
	return s.Backend.Append(sealed)
}

// Replace implements Backend.
func (s *Sealed) Replace(snapshot []byte) error {
	if len(s.Recipients) == 0 {
		return s.Backend.Replace(snapshot)
	}
	var fields map[string]json.RawMessage
	err := json.Unmarshal(snapshot, &fields)
	if err == nil {
		fields[recipientsField], err = json.Marshal(s.Recipients)
	}
	if err == nil {
		snapshot, err = json.Marshal(fields)
	}
	if err != nil {
		return err
	}
	sealed, err := s.seal(snapshot, s.Recipients)
	if err != nil {
		return err
	}
	return s.Backend.Replace(sealed)
}

func (s *Sealed) seal(plain []byte, label []string) ([]byte, error) {
	if len(s.Recipients) == 0 {
		return plain, nil
	}
	sealed, err := Encrypt(plain, s.Recipients)
	if err != nil {
		return nil, err
	}
	return json.Marshal(envelope{FormatVersion: sealedFormat, Recipients: label, Age: sealed})
}

// Encrypt returns an age file.
func Encrypt(plain []byte, recipients []string) ([]byte, error) {
	keys, err := age.ParseRecipients(strings.NewReader(strings.Join(recipients, "\n")))
	if err != nil {
		return nil, err
	}
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, keys...)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(plain)
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	return sealed.Bytes(), nil
}

// open returns anything that is not an envelope of this format unchanged, for the store to validate.
func (s *Sealed) open(data []byte) (plain []byte, recipients []string, err error) {
	var head struct {
		FormatVersion int
		Age           json.RawMessage
	}
	if isEnvelope := json.Unmarshal(data, &head) == nil && head.FormatVersion == sealedFormat && head.Age != nil; !isEnvelope {
		return data, nil, nil
	}
	var e envelope
	if err := json.Unmarshal(data, &e); err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	r, err := age.Decrypt(bytes.NewReader(e.Age), s.Identities...)
	if _, unfit := errors.AsType[*age.NoIdentityMatchError](err); unfit || len(s.Identities) == 0 {
		return nil, nil, fmt.Errorf("the state is encrypted, and %w", ErrNoIdentity)
	}
	if err == nil {
		plain, err = io.ReadAll(r)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return plain, e.Recipients, nil
}
