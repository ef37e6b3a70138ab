// Package archivetest writes archives of images, for tests and benchmarks.
package archivetest

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// File is one file of a tar.
type File struct {
	Name    string
	Content []byte
}

// Tar returns an archive of the files, in their order.
func Tar(files ...File) []byte {
	var out bytes.Buffer
	// Nothing can fail in memory.
	writer := tar.NewWriter(&out)
	for _, file := range files {
		_ = writer.WriteHeader(&tar.Header{Name: file.Name, Size: int64(len(file.Content)), Mode: 0o644})
		_, _ = writer.Write(file.Content)
	}
	_ = writer.Close()
	return out.Bytes()
}

// Docker returns what `docker save` would write for an image with one file in each layer. The name may be empty.
func Docker(name, arch string, layers ...[]byte) []byte {
	var files []File
	var paths, digests, tags []string
	for i, content := range layers {
		layer := Tar(File{fmt.Sprint("file", i), content})
		paths, digests = append(paths, fmt.Sprintf("%d/layer.tar", i)), append(digests, fmt.Sprintf("sha256:%x", sha256.Sum256(layer)))
		files = append(files, File{paths[i], layer})
	}
	if name != "" {
		tags = []string{name}
	}
	config, _ := json.Marshal(map[string]any{"os": "linux", "architecture": arch, "rootfs": map[string]any{"type": "layers", "diff_ids": digests}})
	configPath := fmt.Sprintf("%x.json", sha256.Sum256(config))
	manifest, _ := json.Marshal([]map[string]any{{"Config": configPath, "RepoTags": tags, "Layers": paths}})
	return Tar(append(files, File{configPath, config}, File{"manifest.json", manifest})...)
}
