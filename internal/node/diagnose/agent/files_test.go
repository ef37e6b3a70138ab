package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/testenv"
)

// podLog is a container's log of two files, with a line for each of the first four hours of a day.
func podLog(t *testing.T) (fileLog, string) {
	t.Helper()
	dir := t.TempDir()
	testenv.Must(t, errors.Join(
		os.WriteFile(dir+"/0.log", []byte("2026-01-02T01:00:00Z stderr F one\n2026-01-02T03:00:00+01:00 stderr F two\n"), 0o600),
		os.Chtimes(dir+"/0.log", time.Time{}, time.Date(2026, 1, 2, 2, 0, 0, 0, time.UTC)),
		os.WriteFile(dir+"/1.log", []byte("2026-01-02T03:00:00Z stdout F three\n2026-01-02T04:00:00Z stdout F four\n2026-01-02T05:"), 0o600),
	))
	return fileLog{[]string{filepath.Join(dir, "*.log*")}, containerLog("").parse}, dir
}

func textOf(line string) string { return line[strings.Index(line, " ")+1:] }

func TestLinesAreChosenAcrossFiles(t *testing.T) {
	log, _ := podLog(t)
	since := time.Date(2026, 1, 2, 1, 30, 0, 0, time.UTC)
	for want, request := range map[string]LogsRequest{
		"one two three four": {Lines: AllLines},
		"two three four":     {Lines: AllLines, Since: since},
		"three four":         {Lines: 2, Since: since},
		"four":               {Lines: 3, Since: since.Add(2 * time.Hour)},
		"":                   {Lines: 0},
	} {
		var got []string
		testenv.Must(t, log.read(t.Context(), request, func(line string) { got = append(got, textOf(line)) }))
		if strings.Join(got, " ") != want {
			t.Errorf("%+v gives %q, want %q", request, got, want)
		}
	}
}

func TestFollowingOutlastsARotation(t *testing.T) {
	log, dir := podLog(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var got []string
	err := log.read(ctx, LogsRequest{Lines: 3, Follow: true}, func(line string) {
		switch got = append(got, textOf(line)); textOf(line) {
		case "four":
			file, err := os.OpenFile(dir+"/1.log", os.O_WRONLY|os.O_APPEND, 0)
			testenv.Must(t, err)
			_, err = file.WriteString("00:00Z stdout F five\n")
			testenv.Must(t, errors.Join(err, file.Close(), os.Rename(dir+"/1.log", dir+"/1.log.20260102-050000")))
		case "five":
			testenv.Must(t, os.WriteFile(dir+"/1.log", []byte("2026-01-02T06:00:00Z stdout F six\n"), 0o600))
		case "six":
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) || strings.Join(got, " ") != "two three four five six" {
		t.Errorf("got %q, %v", got, err)
	}
}
