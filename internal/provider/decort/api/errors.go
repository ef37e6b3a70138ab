package api

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Error is a call that failed. The platform has no error codes, so only Status tells one failure from another.
type Error struct {
	Call string
	// Status is 0 where no answer came.
	Status int
	Text   string

	cause error
}

func (e *Error) Error() string {
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](e.cause); unknown {
		return fmt.Sprintf("DECORT did not answer %s: %v. If the platform has a private CA, name it as its CA certificate", e.Call, e.cause)
	}
	if e.cause != nil {
		return fmt.Sprintf("DECORT did not answer %s: %v", e.Call, e.cause)
	}
	status := strings.TrimSpace(fmt.Sprintf("%d %s", e.Status, http.StatusText(e.Status)))
	message := fmt.Sprintf("DECORT answered %s with %s: %s", e.Call, status, e.Text)
	switch {
	case e.Status < http.StatusBadRequest:
		return message + ". Check the URL, and any proxy on the way"
	case e.Status >= http.StatusInternalServerError:
		return message + ". The fault is the platform's or a proxy's: try again later"
	}
	return message
}

func (e *Error) Unwrap() error { return e.cause }

// Is reports whether the platform answered with one of the statuses.
func Is(err error, statuses ...int) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(statuses, failure.Status)
}

// Uncertain reports whether a write that failed may have taken effect all the same.
func Uncertain(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && (failure.Status <= http.StatusOK || failure.Status >= http.StatusInternalServerError) && !rejectedUnprocessed(failure.Status)
}

func isPage(reply []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(reply), []byte("<")) }

var markup = regexp.MustCompile(`(?is)<(script|style|head)\b.*?</(script|style|head)>|<[^>]*>`)

// summarize returns the body of an error as one short line.
func summarize(body string) string {
	var fields struct {
		Message     string `json:"errormessage"`
		Description string `json:"error_description"`
	}
	text, prefix := unquote([]byte(body)), ""
	if json.Unmarshal([]byte(body), &fields) == nil && fields.Message+fields.Description != "" {
		text = fields.Message + fields.Description
	} else if isPage([]byte(body)) {
		text, prefix = html.UnescapeString(markup.ReplaceAllString(body, " ")), "a web page in place of JSON, which says "
	}
	words := []rune(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " "))
	const longest = 300
	if len(words) > longest {
		words = append(words[:longest], '…')
	}
	if len(words) == 0 {
		return prefix + "nothing"
	}
	return prefix + strings.TrimSuffix(string(words), ".")
}
