package agent

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	auditDir       = "/var/log/kubernetes/audit"
	manifestDir    = "/etc/kubernetes/manifests"
	followInterval = 250 * time.Millisecond
)

// fileLog is a log that lies in several files, because it is rotated or its container restarts.
type fileLog struct {
	patterns []string
	// parse returns a line's time in UTC, if it has one, and what to show of it.
	parse func(line string) (stamp, text string)
}

var (
	kubeadmLog = fileLog{[]string{"/var/lib/strake/kubeadm/last.log"}, func(line string) (string, string) { return "", line }}
	auditLog   = fileLog{[]string{auditDir + "/audit*.log"}, func(line string) (string, string) {
		_, stamp, _ := strings.Cut(line, `"stageTimestamp":"`)
		return stamp, line
	}}
)

// containerLog is that of kube-system's containers of one name. The kubelet compresses all but the last rotated file.
func containerLog(name string) fileLog {
	dir := "/var/log/pods/kube-system_*/" + name
	return fileLog{[]string{dir + "/*.log", dir + "/*.log.*[0-9]"}, func(line string) (string, string) {
		// The runtime writes the time, the stream, a flag and the text.
		parts := strings.SplitN(line, " ", 4)
		at, err := time.Parse(time.RFC3339Nano, parts[0])
		if err != nil || len(parts) < 4 {
			return "", line
		}
		stamp := at.UTC().Format(toTheSecond + ".000000Z")
		return stamp, stamp + " " + parts[3]
	}}
}

// logFile is one file of a log, and how much of it has been shown or skipped.
type logFile struct {
	path   string
	info   fs.FileInfo
	offset int64
}

// files returns the oldest first.
func (l fileLog) files() (files []logFile) {
	for _, pattern := range l.patterns {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				files = append(files, logFile{path: path, info: info})
			}
		}
	}
	slices.SortStableFunc(files, func(a, b logFile) int { return a.info.ModTime().Compare(b.info.ModTime()) })
	return files
}

func (l fileLog) read(ctx context.Context, r LogsRequest, show func(string)) error {
	files, left := l.files(), r.Lines
	for i, file := range slices.Backward(files) {
		if left == 0 || file.info.ModTime().Before(r.Since) {
			files[i].offset = file.info.Size()
		} else if left != AllLines {
			left -= files[i].skipToLast(left)
		}
	}
	since := r.Since.UTC().Format(toTheSecond)
	for {
		for i := range files {
			err := files[i].readOn(func(line string) {
				if stamp, text := l.parse(line); stamp == "" || stamp >= since {
					show(text)
				}
			})
			if err != nil {
				return err
			}
		}
		if !r.Follow {
			return nil
		}
		if err := system.Sleep(ctx, followInterval); err != nil {
			return err
		}
		files = carryOn(files, l.files())
	}
}

// carryOn gives files the offsets that they had before, under whatever name. One that has shrunk begins again.
func carryOn(before, files []logFile) []logFile {
	for i, file := range files {
		for _, old := range before {
			if os.SameFile(old.info, file.info) && old.offset <= file.info.Size() {
				files[i].offset = old.offset
			}
		}
	}
	return files
}

// skipToLast moves to the start of the last lines, and returns how many of them there are.
func (f *logFile) skipToLast(lines int) (found int) {
	file, err := os.Open(f.path)
	if err != nil {
		return 0
	}
	defer file.Close()
	block := make([]byte, 64<<10)
	for end := f.info.Size(); end > 0; {
		start := max(0, end-int64(len(block)))
		n, _ := file.ReadAt(block[:end-start], start) // readOn reports a file that cannot be read.
		for i, c := range slices.Backward(block[:n]) {
			if c != '\n' {
				continue
			}
			if found == lines {
				f.offset = start + int64(i) + 1
				return found
			}
			found++
		}
		end = start
	}
	return found
}

func (f *logFile) readOn(show func(string)) error {
	if f.offset == f.info.Size() {
		return nil
	}
	file, err := os.Open(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	// A file that was rotated just now is found under its new name in the next round.
	if info, err := file.Stat(); err != nil || !os.SameFile(info, f.info) {
		return err
	}
	read, err := eachLine(io.NewSectionReader(file, f.offset, f.info.Size()-f.offset), show)
	f.offset += read
	return err
}
