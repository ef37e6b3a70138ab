package main

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// store is the mirror's folder:
//
//	programs/NAME-DIGEST/  what one module, or one set of packages, yields; kept when the recipe changes
//	served/files/PATH      downloads, by their path in a URL
//	served/blobs/DIGEST    layers, configurations, manifests and indexes
//	served/tags/NAME/TAG   the digest of an image's index
//	served/parts/PART      marks a part that is complete
//	served/recipe          a digest of the source that made all of served
//	served/suite/          the conformance suite's programs
//	served/etcd/VERSION    etcd's program
type store string

func (s store) programs(name string) string { return filepath.Join(string(s), "programs", name) }

func (s store) served(names ...string) string {
	return filepath.Join(append([]string{string(s), "served"}, names...)...)
}

// link gives a program a name that tests can count on.
func (s store) link(program, folder, name string) error {
	path := s.served(folder, name)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(path), os.Link(program, path))
}

// putFile adds a download and returns its checksum.
func (s store) putFile(path string, write func(io.Writer) error) (string, error) {
	sum := sha256.New()
	err := create(s.served("files", path), func(w io.Writer) error { return write(io.MultiWriter(w, sum)) })
	return hex.EncodeToString(sum.Sum(nil)), err
}

func (s store) putText(path, text string) error {
	return create(s.served("files", path), writeText(text))
}

// create writes a file that appears whole or not at all, since a server may be reading the folder.
func create(path string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path + ".partial")
	if err != nil {
		return err
	}
	if err := errors.Join(write(file), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func writeText(text string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	}
}

func writeFile(path string) func(io.Writer) error {
	return func(w io.Writer) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(w, file)
		return err
	}
}

// digest returns a short name for the contents of files, and for some words.
func digest(paths []string, words ...string) (string, error) {
	sum := sha256.New()
	for _, path := range paths {
		if err := writeFile(path)(sum); err != nil {
			return "", err
		}
	}
	for _, word := range words {
		sum.Write([]byte(word + "\n"))
	}
	return hex.EncodeToString(sum.Sum(nil))[:12], nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
