package agent

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
)

// unpackEtcdData returns once the data is on the disk, and fails if the stream was cut short.
func unpackEtcdData(data io.Reader) error {
	if err := os.MkdirAll(etcdDir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(etcdDir)
	if err != nil {
		return err
	}
	defer root.Close()
	unzipped, err := gzip.NewReader(data)
	if err != nil {
		return err
	}
	written := []string{"."}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = unpackEntry(root, header, archive)
		}
		if err != nil {
			return err
		}
		written = append(written, header.Name)
	}
	// gzip's checksum comes after the end of the archive.
	if _, err := io.Copy(io.Discard, unzipped); err != nil {
		return err
	}
	return syncAll(root, written)
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(header.Name, 0o700)
	case tar.TypeReg:
		file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close())
	}
	return fmt.Errorf("%s is neither a file nor a folder", header.Name)
}

func syncAll(root *os.Root, names []string) error {
	for _, name := range names {
		file, err := root.Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}
